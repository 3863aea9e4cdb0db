"""The Tune trainable. It touches no study: a job comes in, and reports go back."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray import tune

from autoctr.data.dataset import Dataset, Provenance
from autoctr.model import operations
from autoctr.serving.frozen import Member
from autoctr.training import devices
from autoctr.training.feed import Store
from autoctr.training.metrics import Judge
from autoctr.training.trainer import Diverged, Trainer

REPORT_SECONDS = 3
CHECKPOINT_SECONDS = 120


@dataclass(frozen=True)
class Shared:
    """What all jobs have in common. On a cluster the arrays travel through the object store, once for each node."""

    data: Path | Dataset
    provenance: Provenance
    operations: dict[str, Any]
    n_threads: int = 1
    gpu_share: float = 1

    def open(self) -> Store:
        operations.REGISTRY.update(self.operations)
        if isinstance(self.data, Path):
            dataset = Dataset.open(self.data, self.provenance).without_test()
        else:
            dataset = replace(self.data, arrays=dict(zip(self.data.arrays, ray.get(list(self.data.arrays.values())))))  # type: ignore[arg-type]
        device = devices.best() if ray.get_gpu_ids() else torch.device("cpu")
        if device.type == "cuda":  # Ray only counts GPU shares. This makes a greedy trial fail alone.
            torch.cuda.set_per_process_memory_fraction(0.9 * self.gpu_share)
        return Store(dataset, device, self.gpu_share)


@dataclass(frozen=True)
class Job:
    number: int
    member: dict[str, Any]  # as plain values: the worker may have to register operations before it can parse them
    pauses: tuple[int, ...] = ()  # the checks after which it must wait for a verdict
    seconds_left: float = math.inf
    send_weights_above: float = math.inf
    checkpoint: Any = None  # a reference to bytes
    checkpoint_seconds: float = CHECKPOINT_SECONDS


@dataclass
class Report:
    curve: list[float] = field(default_factory=list)
    seconds: float = 0  # spent training and validating since the last report
    checkpoint: bytes | None = None
    failure: str | None = None
    # Once training has ended:
    auc: float | None = None
    logloss: float | None = None
    n_steps: int | None = None
    out_of_time: bool = False
    weights: bytes | None = None
    logits: np.ndarray | None = None


class Worker(tune.Trainable):
    """One process runs job after job, and keeps the data."""

    def setup(self, config: dict[str, Any]) -> None:
        devices.tune_memory()
        self._shared: Shared = ray.get(config["shared"])
        self._store = self._shared.open()
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._job: Job = new_config["job"]
        self._trainer: Trainer | None = None
        self._deadline, self._last_checkpoint = time.monotonic() + self._job.seconds_left, time.monotonic()
        return True

    def step(self) -> dict[str, Report]:
        """Any other error ends the process, as a CUDA error may have poisoned it."""
        start = time.monotonic()
        try:
            with devices.cpu_settings(self._shared.n_threads):
                report = self._train(start + REPORT_SECONDS)
        except Diverged as error:
            report = Report(failure=str(error))
        report.seconds = time.monotonic() - start
        return {"report": report}

    def _train(self, report_at: float) -> Report:
        job = self._job
        if self._trainer is None:
            member = Member.parse(job.member)
            self._trainer = Trainer(member.design, self._store, member.seed)
            if job.checkpoint is not None:
                self._trainer.restore(ray.get(job.checkpoint))
        trainer = self._trainer
        while True:
            trainer.advance(self._deadline)
            if trainer.done or time.monotonic() > self._deadline:
                return self._finish(trainer)
            if time.monotonic() > self._last_checkpoint + job.checkpoint_seconds:
                self._last_checkpoint = time.monotonic()
                return Report(trainer.curve, checkpoint=trainer.checkpoint())
            if len(trainer.curve) in job.pauses or time.monotonic() > report_at:
                return Report(trainer.curve)

    def _finish(self, trainer: Trainer) -> Report:
        trained, dataset = trainer.result(), self._store.dataset
        judge = Judge.of(dataset.arrays, dataset.rows("valid"))
        report = Report(trainer.curve, n_steps=trained.n_steps, out_of_time=not trainer.done)
        report.auc, report.logloss = judge.auc(trained.logits), judge.logloss(trained.logits)
        if report.auc >= self._job.send_weights_above:
            report.weights, report.logits = trained.weights, trained.logits.numpy()
        self._trainer = None
        return report


def measure_gpu_memory(shared: Shared, member: dict[str, Any]) -> tuple[int, int] | None:
    """The bytes that a short run of this design takes, and the GPU's total."""
    store = shared.open()
    if store.device.type != "cuda":
        return None
    Trainer(Member.parse(member).design, store, seed=0, max_steps=3).advance()
    return torch.cuda.max_memory_reserved(), torch.cuda.mem_get_info()[1]
