"""The synthetic shapes and the architectures that every library is timed on, and the timing itself."""

import itertools
import json
import resource
import statistics
import sys
import time
from dataclasses import dataclass

import numpy as np
import torch

N_BATCHES = 16
MIN_SECONDS, MIN_STEPS = 1.5, 3
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _spread(n_fields, n_values):
    """As in real logs, a few fields hold nearly all the values."""
    shares = np.geomspace(1e-5, 1, n_fields)
    return [max(3, int(size)) for size in shares / shares.sum() * n_values]


SHAPES = {
    "frappe": {"sizes": [957, 4082, 7, 7, 2, 3, 2, 9, 80, 233], "d": 10},
    "criteo-1m": {"sizes": _spread(39, 1_000_000), "d": 16},
    "criteo-10m": {"sizes": _spread(39, 10_000_000), "d": 16},
}
MODELS = ("dnn", "dcnv2", "xdeepfm", "autoint", "fgcnn", "non")


@dataclass
class Workload:
    model: str
    sizes: list
    d: int
    batch_size: int = 4096
    depth: int = 3
    width: int = 400
    dropout: float = 0.2
    cross_depth: int = 3
    cin: tuple = (32, 32)
    attention_depth: int = 3  # with 2 heads, as wide together as the embedding

    def rows(self):
        """Ids drawn log-uniformly, which is Zipf's law, and labels."""
        rng, n_rows = np.random.default_rng(0), N_BATCHES * self.batch_size
        ids = np.stack([(size + 1) ** rng.random(n_rows) - 1 for size in self.sizes], axis=1).astype(np.int64)
        return ids, (rng.random(n_rows) < 0.25).astype(np.float32)


def seconds_each(work, items):
    """The median time of `work` on the next item, fetching included."""
    timings, chunk = [], 20 if DEVICE.type == "cuda" else 1
    while len(timings) <= MIN_STEPS or sum(timings[1:]) * chunk < MIN_SECONDS:
        start = time.perf_counter()
        for item in itertools.islice(items, chunk):
            work(item)
        if DEVICE.type == "cuda":
            torch.cuda.synchronize()
        timings.append((time.perf_counter() - start) / chunk)
    return statistics.median(timings[1:])


def endless(loader):
    while True:
        yield from loader


def main(measure):
    """`measure` gives seconds per batch by name. The workload comes as JSON in the last argument."""
    workload = Workload(**json.loads(sys.argv[-1]))
    rates = {name: workload.batch_size / seconds for name, seconds in measure(workload).items()}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(json.dumps(rates | {"peak_bytes": torch.cuda.max_memory_allocated() if DEVICE.type == "cuda" else peak}))
