"""Whether the GPUs that Ray counts can be used, and how much memory they have free.

The question is put while the data is still being read, so this module is quick to import.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil
import ray

from autoctr.errors import UserError

MAX_TRIALS_PER_GPU = 4  # each process takes a gigabyte for CUDA, and they share the GPU's time
POLL_SECONDS = 0.2
NOTICE_SECONDS = 60  # a process starts well within this
MAX_WAIT_SECONDS = 600

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Gpu:
    name: str
    free_bytes: int
    free_host_bytes: int  # of its machine
    n_on_host: int = 1


class GpuSurvey:
    """Runs a kernel in a worker's place: on every GPU of a private Ray, or on one GPU of a cluster."""

    def __init__(self, device: str, is_remote: bool) -> None:
        self._device = device
        self.count = 0 if device == "cpu" else int(ray.cluster_resources().get("GPU", 0))
        share = 1 / MAX_TRIALS_PER_GPU if is_remote else 1  # others may hold a part of each of a cluster's GPUs
        task = ray.remote(num_gpus=share, num_cpus=0)(_examine)
        n_examined = min(self.count, 1) if is_remote else self.count
        self._answers = [task.remote() for _ in range(n_examined)]

    def fullest(self, interrupted: Callable[[], bool]) -> Gpu | None:
        """The GPU with the least free memory, or None if the trials are to run on the CPU."""
        if not self.count:
            if self._device == "cuda":
                raise UserError("--device cuda was asked for, but there is no GPU. Leave it out to use the CPU.")
            return None
        self._wait(interrupted)
        answers: list[Gpu | str] = ray.get(self._answers)
        gpus = [answer for answer in answers if isinstance(answer, Gpu)]
        if len(gpus) == len(answers):
            return min(gpus, key=lambda gpu: gpu.free_bytes)
        problem = next(answer for answer in answers if isinstance(answer, str))
        if self._device == "cuda":
            raise UserError(f"--device cuda was asked for, but {problem}. Leave it out to use the CPU.")
        logger.warning("Using the CPU: Ray counts a GPU, but %s.", problem)
        return None

    def _wait(self, interrupted: Callable[[], bool]) -> None:
        started = time.monotonic()
        has_said_so = False
        while True:
            _, pending = ray.wait(self._answers, num_returns=len(self._answers), timeout=POLL_SECONDS)
            if not pending:
                return
            waited = time.monotonic() - started
            if interrupted():
                raise KeyboardInterrupt
            if waited > MAX_WAIT_SECONDS:
                raise UserError("No GPU of the cluster came free. Run again later, or pass --device cpu.")
            if waited > NOTICE_SECONDS and not has_said_so:
                logger.warning("Every GPU is taken. Waiting up to %d minutes for one.", MAX_WAIT_SECONDS // 60)
                has_said_so = True


def _examine() -> Gpu | str:
    """This task's GPU, or why it can't be used."""
    import torch

    from autoctr import devices

    if problem := devices.gpu_problem():
        return problem
    node_id = ray.get_runtime_context().get_node_id()
    node = next(node for node in ray.nodes() if node["NodeID"] == node_id)
    free_bytes, _ = torch.cuda.mem_get_info()
    return Gpu(
        name=torch.cuda.get_device_name(),
        free_bytes=free_bytes,
        free_host_bytes=psutil.virtual_memory().available,
        n_on_host=int(node["Resources"]["GPU"]),
    )
