"""The Tune trainable. It touches no study: a job comes in, and updates go back."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import ray
import torch
from ray import tune

from autoctr import devices
from autoctr.data import cross_validation
from autoctr.data.dataset import Dataset, Provenance
from autoctr.model import operations
from autoctr.searching.jobs import Failure, Job, JobUpdate
from autoctr.searching.shares import Share
from autoctr.training.feed import DeviceData
from autoctr.training.trainer import Diverged


@dataclass(frozen=True)
class WorkerSetup:
    """What all jobs have in common. On a cluster the arrays travel through the object store, once for each node."""

    folder: Path
    provenance: Provenance
    operations: dict[str, Any]
    share: Share
    n_threads: int
    sent: Dataset | None = None  # with references in place of its arrays
    sent_for_refit: Dataset | None = None


class OpenedData:
    """Each data set is opened when a job first needs it. None has the test rows."""

    def __init__(self, setup: WorkerSetup) -> None:
        operations.REGISTRY.update(setup.operations)
        self._setup = setup
        self._device = torch.device("cuda" if setup.share.n_gpus else "cpu")
        self._room = setup.share.resident_bytes
        self._folds: dict[int, DeviceData] = {}
        if setup.share.n_gpus:  # Ray only counts GPU shares. This makes a greedy trial fail alone.
            _, total_bytes = torch.cuda.mem_get_info()
            torch.cuda.set_per_process_memory_fraction(min(setup.share.tensor_bytes / total_bytes, 1.0))

    @cached_property
    def trial(self) -> DeviceData:
        setup = self._setup
        return self._on_device(_received(setup.sent) or Dataset.open(setup.folder, setup.provenance))

    @cached_property
    def refit(self) -> DeviceData:
        setup = self._setup
        return self._on_device(_received(setup.sent_for_refit) or Dataset.open_refit(setup.folder, setup.provenance))

    @cached_property
    def folds_of_rows(self) -> np.ndarray:
        return cross_validation.folds_of_rows(self.refit.dataset)

    def fold(self, index: int) -> DeviceData:
        if index not in self._folds:
            dataset = cross_validation.holding_out(self.refit.dataset, self.folds_of_rows == index)
            self._folds[index] = self._on_device(dataset)
        return self._folds[index]

    def _on_device(self, dataset: Dataset) -> DeviceData:
        data = DeviceData(dataset.without_test(), self._device, self._room)
        self._room -= data.resident_bytes
        return data


class Worker(tune.Trainable):
    """One process runs job after job, and keeps the data."""

    def setup(self, config: dict[str, Any]) -> None:
        devices.tune_memory()
        setup: WorkerSetup = ray.get(config["setup"])
        self._worker_data = OpenedData(setup)
        self._n_threads = setup.n_threads
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        job: Job = new_config["job"]
        self._updates = job.run(self._worker_data)
        return True

    def step(self) -> dict[str, JobUpdate]:
        """Any other error ends the process, as a CUDA error may have poisoned it."""
        start = time.monotonic()
        try:
            with devices.cpu_settings(self._n_threads):
                update = next(self._updates)
        except Diverged as error:
            update = JobUpdate(result=Failure(str(error)))
        update.seconds = time.monotonic() - start
        return {"update": update}


def send(dataset: Dataset) -> Dataset:
    references: dict[str, Any] = {name: ray.put(np.asarray(array)) for name, array in dataset.arrays.items()}
    return replace(dataset, arrays=references)


def _received(sent: Dataset | None) -> Dataset | None:
    if sent is None:
        return None
    references: list[Any] = list(sent.arrays.values())
    return replace(sent, arrays=dict(zip(sent.arrays, ray.get(references))))
