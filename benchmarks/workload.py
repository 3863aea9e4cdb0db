"""The synthetic shapes and the architectures that every library is timed on, and the timing itself."""

import json
import resource
import sys
import time
from contextlib import redirect_stdout
from dataclasses import dataclass

import numpy as np
import torch

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def _spread(n_fields, n_values):
    """As in real logs, a few fields hold nearly all the values."""
    shares = np.geomspace(1e-5, 1, n_fields)
    return [max(3, int(size)) for size in shares / shares.sum() * n_values]


SHAPES = {
    "frappe": {"sizes": [957, 4082, 7, 7, 2, 3, 2, 9, 80, 233], "d": 10, "log_rows": 202_027},
    "criteo-1m": {"sizes": _spread(39, 1_000_000), "d": 16, "log_rows": 5_000_000},
    "criteo-10m": {"sizes": _spread(39, 10_000_000), "d": 16, "log_rows": 46_000_000},
}
MODELS = ("dnn", "dcnv2", "xdeepfm", "autoint", "fgcnn", "non")


@dataclass
class Workload:
    model: str
    sizes: list
    d: int
    log_rows: int = 0  # of a real log of this shape
    n_batches: int = 40  # in an epoch
    batch_size: int = 4096
    depth: int = 3
    width: int = 400
    dropout: float = 0.2
    cross_depth: int = 3
    cin: tuple = (32, 32)
    attention_depth: int = 3  # with 2 heads, as wide together as the embedding

    def rows(self):
        """Ids drawn log-uniformly, which is Zipf's law, and labels."""
        rng, n_rows = np.random.default_rng(0), self.n_batches * self.batch_size
        ids = np.stack([(size + 1) ** rng.random(n_rows) - 1 for size in self.sizes], axis=1).astype(np.int64)
        return ids, (rng.random(n_rows) < 0.25).astype(np.float32)


def serve(prepare):
    """Answer each line of standard input with the rows per second of the work that it names.

    `prepare` takes the workload, which comes as JSON in the last argument. It gives a function for each name.
    """
    job, answers = Workload(**json.loads(sys.argv[-1])), sys.stdout
    with redirect_stdout(sys.stderr):  # the peers print as they go
        works = prepare(job)
        print("{}", file=answers, flush=True)
        for line in sys.stdin:
            start = time.perf_counter()
            result = works[line.strip()]()
            if DEVICE.type == "cuda":
                torch.cuda.synchronize()
            rate = job.n_batches * job.batch_size / (time.perf_counter() - start)
            print(json.dumps({"rate": rate, "result": result, "peak_bytes": _peak_bytes()}), file=answers, flush=True)


def _peak_bytes():
    if DEVICE.type == "cuda":
        return torch.cuda.max_memory_allocated()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
