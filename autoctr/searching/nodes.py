"""The nodes of a user's cluster, each of which must have this version of autoctr."""

from importlib.metadata import version
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from autoctr.errors import UserError

ANSWER_SECONDS = 60  # for a node to start a process

Resources = dict[str, float]


class Nodes:
    """Each node is asked once for its version."""

    def __init__(self) -> None:
        self._answers: dict[str, Any] = {}  # references, by the node's id

    def resources(self, wait: bool = False) -> list[Resources]:
        """Of each live node that has cores."""
        nodes = [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        for node in nodes:
            self._check(node["NodeID"], node["NodeManagerAddress"], ANSWER_SECONDS if wait else 0)
        return [node["Resources"] for node in nodes]

    def _check(self, node_id: str, address: str, timeout: float) -> None:
        if node_id not in self._answers:
            self._answers[node_id] = _ask_for_version(node_id)
        try:
            found = ray.get(self._answers[node_id], timeout=timeout)
        except ray.exceptions.RayError:
            return  # not answered yet, or gone
        wanted = version("autoctr")
        if found != wanted:
            has = f"autoctr {found}" if found else "no autoctr"
            raise UserError(f"Node {address} has {has}. Install {wanted} on it.")


def _ask_for_version(node_id: str) -> Any:
    def installed() -> str | None:  # a nested function travels by value, so it runs where autoctr is missing
        from importlib.metadata import distributions

        for found in distributions():
            if found.metadata.get_all("Name") == ["autoctr"]:
                return found.version
        return None

    there: Any = NodeAffinitySchedulingStrategy(node_id, soft=False)
    task = ray.remote(num_cpus=0, scheduling_strategy=there)(installed)
    return task.remote()
