"""How many trials run side by side, on what share of the hardware, and how the data reaches them."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace

import psutil
import ray

from autoctr.errors import UserError
from autoctr.model import operations
from autoctr.searching import shares
from autoctr.searching.gpus import GpuSurvey
from autoctr.searching.nodes import Nodes, Resources
from autoctr.searching.shares import Share
from autoctr.searching.worker import WorkerSetup, send
from autoctr.serving.design import Design
from autoctr.training.cost import Probe
from autoctr.training.encoded_log import EncodedLog

USABLE_MEMORY_SHARE = 0.7  # the rest is for the driver, the mapped data and other programs
RESOURCE_STEPS = 10_000  # Ray counts a core or a GPU in so many
RECOUNT_SECONDS = 2  # between two looks at a cluster's nodes
NO_NODE_SECONDS = 600  # how long a search waits for a lost node to come back

logger = logging.getLogger(__name__)


class Pool:
    def __init__(
        self,
        encoded_log: EncodedLog,
        typical: Design,
        survey: GpuSurvey,
        is_remote: bool,
        interrupted: Callable[[], bool],
        n_workers: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._limit = n_workers
        self._cluster = Nodes() if is_remote else None
        self._capacity = 0
        self._counted_at = 0.0
        self._last_usable = -math.inf
        if self._cluster:
            self._cluster.resources(wait=True)  # which refuses a node with another version

        dataset = encoded_log.dataset().without_test()
        cost = Probe(typical, dataset.catalog).cost(dataset.sizes["train"])
        totals = ray.cluster_resources()
        n_cores = max(int(totals.get("CPU", 0)), 1)
        self.n_threads = 1
        self._hardware = "the CPU"
        if gpu := survey.fullest(interrupted):
            n_per_gpu = math.ceil(n_workers / survey.count) if n_workers else None
            self.share = shares.of_gpu(gpu, n_cores / survey.count, cost, dataset.n_bytes, n_per_gpu)
            self._hardware = f"{survey.count} {'GPU' if survey.count == 1 else 'GPUs'} ({gpu.name})"
        elif is_remote:
            self.share = Share(n_cores=1, design_bytes=totals.get("memory", math.inf) / n_cores)
        else:
            memory = min(psutil.virtual_memory().total * USABLE_MEMORY_SHARE, totals.get("memory", math.inf))
            self._limit = n_workers or min(shares.n_cpu_workers(cost, n_cores, memory), n_jobs or n_cores)
            whole_cores = n_cores // self._limit
            self.share = Share(n_cores=whole_cores or n_cores / self._limit, design_bytes=memory / self._limit)
            self.n_threads = typical.recipe.useful_threads(dataset.sizes["train"], whole_cores)

        self.setup = ray.put(self._worker_setup(encoded_log))

    @property
    def resources(self) -> Resources:
        """What a trial asks of Ray."""
        needs = {"CPU": self.share.n_cores, "GPU": self.share.n_gpus}
        return {name: int(need * RESOURCE_STEPS) / RESOURCE_STEPS for name, need in needs.items() if need}

    def capacity(self) -> int:
        """How many trials fit right now. A cluster's nodes may come and go."""
        may_change = self._cluster is not None or not self._capacity
        if may_change and time.monotonic() > self._counted_at + RECOUNT_SECONDS:
            self._recount()
        return self._capacity

    def describe(self) -> str:
        n_trials = self.capacity()
        return f"{n_trials} {'trial' if n_trials == 1 else 'trials'} at a time on {self._hardware}"

    def _worker_setup(self, encoded_log: EncodedLog) -> WorkerSetup:
        folder = encoded_log.folder.resolve()
        setup = WorkerSetup(folder, encoded_log.provenance, operations.added(), self.share, self.n_threads)
        if self._cluster:
            setup = replace(setup, sent=send(encoded_log.dataset().without_test()))
        if self._cluster and encoded_log.has_refit_rows:
            setup = replace(setup, sent_for_refit=send(encoded_log.dataset(refit=True).without_test()))
        return setup

    def _recount(self) -> None:
        nodes = self._cluster.resources() if self._cluster else [node["Resources"] for node in ray.nodes()]
        n_fitting = sum(self._n_fitting(node) for node in nodes)
        self._capacity = min(n_fitting, self._limit or n_fitting)
        self._counted_at = time.monotonic()
        if n_fitting:
            self._last_usable = self._counted_at
        elif self._counted_at < self._last_usable + NO_NODE_SECONDS:
            logger.warning("No node can host a trial. Waiting up to %d minutes for one.", NO_NODE_SECONDS // 60)
        else:
            wanted = " and ".join(f"{need:g} {name}" for name, need in self.resources.items())
            raise UserError(f"No node of the cluster has the {wanted} that a trial needs. Add one, and run again.")

    def _n_fitting(self, node: Resources) -> int:
        return int(min(node.get(name, 0) / need for name, need in self.resources.items()))
