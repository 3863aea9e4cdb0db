"""How many trials run side by side, on what share of the hardware, and how the data reaches them."""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from autoctr.errors import UserError
from autoctr.model import operations
from autoctr.searching import shares
from autoctr.searching.gpus import GpuSurvey
from autoctr.searching.shares import Share
from autoctr.searching.worker import WorkerSetup, send
from autoctr.serving.design import Design
from autoctr.training.cost import Probe
from autoctr.training.encoded_log import EncodedLog

USABLE_MEMORY_SHARE = 0.7  # the rest is for the driver, the mapped data and other programs
RESOURCE_STEPS = 10_000  # Ray counts a core or a GPU in so many
RECOUNT_SECONDS = 2  # between two looks at a cluster's nodes
ANSWER_SECONDS = 60  # for a node to start a process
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
        self._limit, self._is_remote = n_workers, is_remote
        self._checks: dict[str, Any] = {}
        self._capacity, self._counted_at, self._last_usable = 0, 0.0, -math.inf
        if is_remote:
            self._check_nodes(wait=True)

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

        setup = WorkerSetup(
            encoded_log.folder.resolve(), encoded_log.provenance, operations.added(), self.share, self.n_threads
        )
        if is_remote:
            setup = replace(setup, sent=send(dataset))
            if encoded_log.has_refit_rows:
                setup = replace(setup, sent_for_refit=send(encoded_log.dataset(refit=True).without_test()))
        self.setup = ray.put(setup)

    @property
    def resources(self) -> dict[str, float]:
        """What a trial asks of Ray."""
        needs = {"CPU": self.share.n_cores, "GPU": self.share.n_gpus}
        return {name: int(need * RESOURCE_STEPS) / RESOURCE_STEPS for name, need in needs.items() if need}

    def capacity(self) -> int:
        """How many trials fit right now. Nodes may come and go."""
        if time.monotonic() > self._counted_at + RECOUNT_SECONDS and (self._is_remote or not self._capacity):
            nodes = [node["Resources"] for node in (self._check_nodes() if self._is_remote else ray.nodes())]
            fits = sum(int(min(node.get(name, 0) / need for name, need in self.resources.items())) for node in nodes)
            self._capacity, self._counted_at = min(fits, self._limit or fits), time.monotonic()
            if fits:
                self._last_usable = self._counted_at
            elif self._counted_at < self._last_usable + NO_NODE_SECONDS:
                logger.warning("No node can host a trial. Waiting up to %d minutes for one.", NO_NODE_SECONDS // 60)
            else:
                wanted = " and ".join(f"{need:g} {name}" for name, need in self.resources.items())
                raise UserError(f"No node of the cluster has the {wanted} that a trial needs. Add one, and run again.")
        return self._capacity

    def describe(self) -> str:
        n = self.capacity()
        return f"{n} {'trial' if n == 1 else 'trials'} at a time on {self._hardware}"

    def _check_nodes(self, wait: bool = False) -> list[dict[str, Any]]:
        """The live nodes. Each is asked once whether it has this version of autoctr."""

        def installed() -> str | None:  # travels by value, so it runs where autoctr is missing
            from importlib.metadata import distributions

            return next(
                (found.version for found in distributions() if found.metadata.get_all("Name") == ["autoctr"]), None
            )

        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        for node in nodes:
            if (key := node["NodeID"]) not in self._checks:
                there: Any = NodeAffinitySchedulingStrategy(key, soft=False)
                self._checks[key] = ray.remote(num_cpus=0, scheduling_strategy=there)(installed).remote()
            try:
                found = ray.get(self._checks[key], timeout=ANSWER_SECONDS if wait else 0)
            except ray.exceptions.RayError:
                continue  # not answered yet, or gone
            if found != version("autoctr"):
                has = f"autoctr {found}" if found else "no autoctr"
                raise UserError(f"Node {node['NodeManagerAddress']} has {has}. Install {version('autoctr')} on it.")
        return nodes
