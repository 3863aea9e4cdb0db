"""Whole epochs of training, and scoring, beside the peers, on synthetic rows. It uses the GPU if there is one.

Each library has a process of its own, and they take turns. A figure is the median of the rounds, ± half their range.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing

from autoctr import devices
from benchmarks import common
from benchmarks.workload import DEVICE, MODELS, SHAPES, Workload

PEERS = {
    "dnn": ["FuxiCTR", "DeepCTR-Torch"],
    "dcnv2": ["FuxiCTR", "DeepCTR-Torch", "torch-rechub"],
    "xdeepfm": ["FuxiCTR", "DeepCTR-Torch"],
    "autoint": ["FuxiCTR", "DeepCTR-Torch", "torch-rechub"],
    "fgcnn": ["eager PyTorch"],
    "non": ["eager PyTorch"],
}
N_ROUNDS = 3
OUTPACED = 1.5  # a peer that is so many times slower than another in the first round is not run again


class Contestant:
    def __init__(self, command, **variables):
        self._errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self._errors}
        self._process = subprocess.Popen(command, text=True, cwd=common.ROOT, env=os.environ | variables, **pipes)
        self.rates = {"train": [], "score": []}
        self.peak_bytes = 0

    def answer(self):
        if line := self._process.stdout.readline():
            return json.loads(line)
        self._errors.seek(0)
        raise RuntimeError(f"{self._process.args} failed:\n{self._errors.read()[-3000:]}")

    def ask(self, work):
        print(work, file=self._process.stdin, flush=True)
        return self.answer()

    def run(self, work):
        answer = self.ask(work)
        self.rates[work].append(answer["rate"])
        self.peak_bytes = answer["peak_bytes"]

    def rate(self, work):
        return statistics.median(self.rates[work])

    def describe(self, work):
        return f"{self.rate(work):,.0f} ± {(max(self.rates[work]) - min(self.rates[work])) / 2 / self.rate(work):.0%}"

    def matmul_share(self, work):
        return f"{self.ask(f'{work} share')['result']:.0%}" if DEVICE.type == "cpu" else ""

    def close(self):
        self._process.communicate()
        self._errors.close()


def race(work, own, peers):
    """Returns the fastest peer's name."""
    running = dict(peers)
    for _ in range(N_ROUNDS):
        for contestant in (*own.values(), *running.values()):
            contestant.run(work)
        best = max(peer.rate(work) for peer in running.values())
        running = {name: peer for name, peer in running.items() if OUTPACED * peer.rate(work) > best}
    return max(running, key=lambda name: running[name].rate(work))


def compare(shape, model, n_batches, python):
    job = json.dumps(SHAPES[shape] | {"model": model, "n_batches": n_batches})
    precisions = ["float32", *["bfloat16"] * devices.has_bfloat16(DEVICE)]
    own_command = [sys.executable, "-m", "benchmarks.own_step", job]
    own = {precision: Contestant(own_command, AUTOCTR_PRECISION=precision) for precision in precisions}
    peers = {name: Contestant([python, "-m", "benchmarks.peers.networks", name, job]) for name in PEERS[model]}
    with ExitStack() as processes:
        for contestant in (*own.values(), *peers.values()):
            processes.enter_context(closing(contestant)).answer()
        fastest, quickest_scorer = race("train", own, peers), peers[race("score", own, peers)]
        for precision, ours in own.items():
            common.row(
                *(shape, model, precision, ours.describe("train"), fastest, peers[fastest].describe("train")),
                *(f"{ours.rate('train') / peers[fastest].rate('train'):.1f}×", ours.matmul_share("train")),
                *(ours.describe("score"), f"{ours.rate('score') / quickest_scorer.rate('score'):.1f}×"),
                ours.matmul_share("score"),
                *(f"{contestant.peak_bytes / 1e9:.1f}" for contestant in (ours, peers[fastest])),
            )


def table(shapes, models, n_batches, python):
    common.header(
        *("Shape", "Model", "Precision", "Train rows/s", "Fastest peer", "Its rows/s", "Ratio", "Matmul share"),
        *("Score rows/s", "Ratio", "Matmul share", "Peak GB", "Peer's GB"),
    )
    for shape in shapes:
        for model in models:
            compare(shape, model, n_batches, python)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--batches", type=int, default=Workload.n_batches, help="in an epoch")
    arguments = parser.parse_args()
    table(arguments.shapes, arguments.models, arguments.batches, common.peers_python())
