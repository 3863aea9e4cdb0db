"""Very short jobs, for one worker that is ready and one that starts later. test_bridge.py runs this."""

import os
import time
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from types import SimpleNamespace

from autoctr.searching import cluster

PATIENCE_SECONDS = 60  # many times what a process needs to start


@dataclass
class NameTheProcess:
    number: int

    def run(self, worker_data):
        from autoctr.searching.jobs import JobUpdate

        yield JobUpdate(curve=[os.getpid()])


class UntilTwoHaveWorked:
    """Both the planner and the pool."""

    def __init__(self, setup):
        self.setup = setup
        self.resources = {"CPU": 0.5}
        self.processes = set()
        self._numbers = count()
        self._deadline = time.monotonic() + PATIENCE_SECONDS

    def capacity(self):
        return 2 if self.processes else 1

    def next_job(self):
        return NameTheProcess(next(self._numbers))

    def on_update(self, job, update):
        self.processes.update(update.curve)
        return True

    def should_stop(self):
        return len(self.processes) == 2 or time.monotonic() > self._deadline


def count_workers():
    cluster.configure(None, "cpu")
    import ray

    from autoctr.searching import bridge
    from autoctr.searching.shares import Share
    from autoctr.searching.worker import WorkerSetup

    with cluster.connected(None) as scratch:
        setup = WorkerSetup(Path(), SimpleNamespace(), {}, Share(n_cores=1, design_bytes=0), n_threads=1)
        planner = UntilTwoHaveWorked(ray.put(setup))
        bridge.run(planner, planner, scratch)
    return len(planner.processes)


if __name__ == "__main__":
    print(count_workers())
