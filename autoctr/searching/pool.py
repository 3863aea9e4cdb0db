"""How many trials run side by side, on what share of the hardware, and how the data reaches them."""

import logging
import math
import time
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import psutil
import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from autoctr.errors import UserError
from autoctr.model import operations
from autoctr.searching.worker import Shared, measure_gpu_memory, send
from autoctr.serving.folder import Source
from autoctr.training.cost import Probe
from autoctr.training.recipe import Design

MAX_CPU_WORKERS = 16  # more would leave the sampler nothing to learn from, so further cores become threads
MAX_TRIALS_PER_GPU = 4
PROCESS_BYTES = 1 << 30
HEADROOM = 3  # later designs may be this much larger than the first
NO_NODE_SECONDS = 600  # how long a search waits for a lost node to come back

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, source: Source, typical: Design, n_workers: int | None, n_jobs: int | None, is_remote: bool):
        self._limit, self._is_remote = n_workers, is_remote
        self._checks: dict[str, Any] = {}
        self._capacity, self._counted_at, self._last_usable = 0, 0.0, -math.inf
        dataset = source.dataset().without_test()
        shared = Shared(source.folder.resolve(), source.provenance, operations.added())
        if is_remote:
            self._check_nodes(wait=True)
            shared = replace(shared, sent=send(dataset))
            if source.has_refit_rows:
                shared = replace(shared, sent_for_refit=send(source.dataset(refit=True).without_test()))

        totals = ray.cluster_resources()
        n_cores, self.n_gpus = max(int(totals.get("CPU", 0)), 1), int(totals.get("GPU", 0))
        if self.n_gpus:
            measured = ray.get(ray.remote(num_gpus=1, num_cpus=0)(measure_gpu_memory).remote(shared, typical.content()))
            per_gpu = -(-n_workers // self.n_gpus) if n_workers else trials_per_gpu(measured, n_cores // self.n_gpus)
            self.resources = {"CPU": min(1, n_cores / (per_gpu * self.n_gpus)), "GPU": 1 / per_gpu}
            self.bytes_per_trial = measured[1] / per_gpu if measured else float("inf")
            shared = replace(shared, gpu_share=1 / per_gpu)
        elif is_remote:
            self.resources = {"CPU": 1}
            self.bytes_per_trial = totals.get("memory", float("inf")) / n_cores
        else:
            memory = min(psutil.virtual_memory().total * 0.7, totals.get("memory", float("inf")))
            need = PROCESS_BYTES + HEADROOM * Probe(typical, dataset.catalog).cost(dataset.sizes["train"]).memory_bytes
            n = n_workers or max(1, min(n_cores, MAX_CPU_WORKERS, int(memory // need), n_jobs or n_cores))
            self._limit, self.bytes_per_trial = n, memory / n
            self.resources = {"CPU": n_cores // n or n_cores / n}
            shared = replace(shared, n_threads=typical.recipe.useful_threads(dataset.sizes["train"], n_cores // n))
        self.resources = {name: int(share * 10_000) / 10_000 for name, share in self.resources.items()}  # Ray's unit
        self.n_threads, self.shared = shared.n_threads, ray.put(shared)

    def capacity(self) -> int:
        """How many trials fit right now. Nodes may come and go."""
        if time.monotonic() > self._counted_at + 2 and (self._is_remote or not self._capacity):
            nodes = [node["Resources"] for node in (self._check_nodes() if self._is_remote else ray.nodes())]
            fits = sum(int(min(node.get(name, 0) / need for name, need in self.resources.items())) for node in nodes)
            self._capacity, self._counted_at = min(fits, self._limit or fits), time.monotonic()
            if fits:
                self._last_usable = self._counted_at
            elif self._counted_at < self._last_usable + NO_NODE_SECONDS:
                log.warning("No node can host a trial. Waiting up to %d minutes for one.", NO_NODE_SECONDS // 60)
            else:
                wanted = " and ".join(f"{need:g} {name}" for name, need in self.resources.items())
                raise UserError(f"No node of the cluster has the {wanted} that a trial needs. Add one, and run again.")
        return self._capacity

    def describe(self) -> str:
        n = self.capacity()
        where = f"{self.n_gpus} GPU{'s' * (self.n_gpus > 1)}" if self.n_gpus else "the CPU"
        return f"{n} trial{'s' * (n != 1)} at a time on {where}"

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
                found = ray.get(self._checks[key], timeout=60 if wait else 0)
            except ray.exceptions.RayError:
                continue  # not answered yet, or gone
            if found != version("autoctr"):
                has = f"autoctr {found}" if found else "no autoctr"
                raise UserError(f"Node {node['NodeManagerAddress']} has {has}. Install {version('autoctr')} on it.")
        return nodes


def trials_per_gpu(measured: tuple[int, int] | None, n_cores_per_gpu: int) -> int:
    fit = MAX_TRIALS_PER_GPU if measured is None else measured[1] // (PROCESS_BYTES + HEADROOM * measured[0])
    return max(1, min(fit, MAX_TRIALS_PER_GPU, n_cores_per_gpu))
