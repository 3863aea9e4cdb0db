"""Other forms of the winner of finished studies, by their mean test AUC and scoring time."""

import argparse
import statistics
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

import torch
from torch import nn

from autoctr import devices
from autoctr.metrics import Calibration, Evaluator
from autoctr.model.network import Network
from autoctr.serving.scorer import Scorer
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import Results
from autoctr.training.feed import DeviceData
from autoctr.training.trainer import Trainer
from benchmarks import common

SIZES = (1, 2, 4, 8)
N_SHARED = 4


class SharedMembers(Network):
    """TabM-mini: members that differ only in the signs of the DNN's inputs and in the scales of its outputs."""

    def __init__(self, architecture, fields):
        super().__init__(architecture, fields)
        self.dnn = _SharedDNN(self.dnn)

    def from_rows(self, rows, ids, numbers):
        """Each member has a loss of its own, and their mean scores."""
        copies = [torch.cat([tensor] * N_SHARED) for tensor in (rows, ids, numbers)]
        logits, hidden = super().from_rows(*copies)
        logits = logits.unflatten(0, (N_SHARED, -1))
        return logits if self.training else logits.mean(0), [layer[: len(ids)] for layer in hidden]


class _SharedDNN(nn.Module):
    def __init__(self, dnn):
        super().__init__()
        self.dnn = dnn
        self.signs = nn.Parameter(torch.randn(N_SHARED, 1, dnn.layers[0][0].in_features).sign())
        self.scales = nn.Parameter(torch.ones(N_SHARED, 1, dnn.d_out))

    def forward(self, x):  # [members · rows, d]
        *hidden, last = self.dnn(_scaled(x, self.signs))
        return [*hidden, _scaled(last, self.scales)]


def _scaled(x, factors):
    return (x.unflatten(0, (N_SHARED, -1)) * factors).flatten(0, 1)


def scored(members, weights, dataset):
    """The test AUC, and the networks' microseconds for each row."""
    scorer, rows = Scorer(members, weights, Calibration(), dataset.catalog), dataset.rows("test")
    runs = [common.timed(scorer.logits, dataset.arrays, rows) for _ in range(3)]
    logits, seconds = min(runs, key=lambda run: run[1])
    return Evaluator.of(dataset.arrays, rows).auc(logits), 1e6 * seconds / len(rows)


def refitted(member, dataset, encoded_log):
    design = member.design.with_batch_size_for(encoded_log.provenance.rows["train"])
    store = DeviceData(dataset.without_test(), torch.device("cpu"))
    trainer = Trainer(design, store, member.refit.seed, member.refit.n_steps)
    while not trainer.done:
        trainer.advance()
    return trainer.result().weights


def with_the_winners_labels(results, dataset):
    config = results.best()
    teacher = Scorer(config.networks, results.weights(config), config.calibration, dataset.catalog)
    chances = teacher.logits(dataset.arrays, dataset.rows("train")).sigmoid()
    return replace(dataset, arrays=dataset.arrays | {"label": chances.numpy()})


def forms(study):
    """Nothing, for a study that had no time to refit its winner."""
    results = Results(StudyFolder(study))
    if not results.best().is_refit:
        return {}
    encoded_log, networks = results.folder.encoded_log, results.lineup.networks
    dataset, first = encoded_log.dataset(refit=True), networks[0]
    single = results.frozen([trials.member(results.best_single)])
    with devices.cpu_settings(1):
        found = {"The best single trial": scored(single.networks, results.weights(single), encoded_log.dataset())}
        for size in SIZES:
            weights = [results.folder.final.read_weights(member) for member in networks[:size]]
            found[f"The winner's first {size}, at most"] = scored(networks[:size], weights, dataset)
        student = refitted(first, with_the_winners_labels(results, dataset), encoded_log)
        found["The first, distilled from the winner"] = scored([first], [student], dataset)
        with (
            patch("autoctr.training.trainer.Network", SharedMembers),
            patch("autoctr.serving.scorer.Network", SharedMembers),
        ):
            shared = refitted(first, dataset, encoded_log)
            found[f"The first, as {N_SHARED} shared members"] = scored([first], [shared], dataset)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path)
    figures = defaultdict(list)
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for found in pool.map(forms, parser.parse_args().studies):
            for name, own in found.items():
                figures[name].append(own)
    common.header("Form", "Studies", "Mean test AUC", "Microseconds a row")
    for name, own in figures.items():
        auc, microseconds = map(statistics.mean, zip(*own))
        common.row(name, len(own), f"{auc:.4f}", f"{microseconds:.1f}")
