"""The NON, DCN and FGCNN papers' claims, and two of autoctr's short cuts, each as a change to one fixed design."""

import argparse
import math
import statistics
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import patch

from autoctr import devices
from autoctr.files import scratch_folder
from autoctr.model import layers
from autoctr.serving.design import Design
from autoctr.training import optimiser
from autoctr.training.feed import DeviceData
from benchmarks import common
from benchmarks.trials import learning_curve
from tests.designs import encoded

BASE = {"d_embedding": 8, "dnn": {"depth": 3, "width": 128, "dropout": 0.2}}
RECIPE = {"learning_rate": 0.003, "averaging": 4, "max_epochs": 12}
REGIMES = [(True, 1000), (False, 30)]  # embedding_norm and embedding_l2. Each row takes the one that suits it.
FIELDWISE = {"fieldwise": {"gate": "learned"}}
NON = FIELDWISE | {"operations": {"lr": {}, "bi_interaction": {}, "attention": {}}, "fusion": {"depth": 1}}
TOUCHED_ROWS = "DNN, touched rows only"
OWN_MASKS = "DNN, a dropout mask for each row"
VARIANTS = {  # the architecture's changes, and the auxiliary losses' weight
    "DNN": ({}, 0),
    "+ auxiliary losses": ({}, 0.1),
    "+ field-wise network": (FIELDWISE, 0.1),
    "+ operations and fusion (NON)": (NON, 0.1),
    "DNN + 2 vector cross layers": ({"operations": {"cross": {"depth": 2, "kind": "vector"}}}, 0),
    "DNN + 6 vector cross layers": ({"operations": {"cross": {"depth": 6, "kind": "vector"}}}, 0),
    "DNN + 2 matrix cross layers": ({"operations": {"cross": {"depth": 2, "kind": "matrix"}}}, 0),
    "DNN + 2 gated cross layers": ({"operations": {"cross": {"depth": 2, "kind": "gated"}}}, 0),
    "DNN + 2 QNN layers": ({"operations": {"cross": {"depth": 2, "kind": "qnn"}}}, 0),
    "DNN + FGCNN": ({"fgcnn": {}}, 0),
    "DNN + FGCNN, no recombination": ({"fgcnn": {"recombination_depth": 0}}, 0),
    TOUCHED_ROWS: ({}, 0),
    OWN_MASKS: ({}, 0),
}


def curve(dataset, name, regime, seed):
    changes, weight = VARIANTS[name]
    norm, l2 = regime
    recipe = RECIPE | {"auxiliary_weight": weight, "embedding_l2": l2}
    design = Design.parse({"architecture": BASE | changes | {"embedding_norm": norm}, "recipe": recipe})
    devices.tune_memory()
    with (
        devices.cpu_settings(1),
        patch.object(optimiser, "sweeps_table", lambda *_: name != TOUCHED_ROWS),
        patch.object(layers, "MIN_MASKS", math.inf if name == OWN_MASKS else layers.MIN_MASKS),
    ):
        return [auc for _, auc in learning_curve(design, DeviceData(dataset, devices.best()), seed)]


def speed_up(plain, helped):
    """How many times sooner the helped run reaches an AUC that both reach."""
    target = min(max(plain), max(helped)) - 0.001
    checks = [next(check for check, auc in enumerate(aucs, 1) if auc >= target) for aucs in (plain, helped)]
    return checks[0] / checks[1]


def column(folder, n_seeds, pool):
    with scratch_folder() as scratch:
        dataset = encoded(folder, scratch / "data", None).without_test()
        tries = {
            name: {regime: pool.submit(curve, dataset, name, regime, 0) for regime in REGIMES} for name in VARIANTS
        }
        runs = {}
        for name, own in tries.items():
            regime = max(own, key=lambda regime, own=own: max(own[regime].result()))
            runs[name] = [own[regime], *(pool.submit(curve, dataset, name, regime, seed) for seed in range(1, n_seeds))]
        curves = {name: [run.result() for run in own] for name, own in runs.items()}
    best = {name: list(map(max, own)) for name, own in curves.items()}
    cells = [f"{statistics.mean(aucs):.4f} ± {statistics.stdev(aucs):.4f}" for aucs in best.values()]
    return [*cells, f"{statistics.median(map(speed_up, curves['DNN'], curves['+ auxiliary losses'])):.2f}×"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with train, valid and test files")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        columns = [column(folder, arguments.seeds, pool) for folder in arguments.folders]
    common.header("Validation AUC", *(folder.name for folder in arguments.folders))
    for cells in zip([*VARIANTS, "Speed-up from auxiliary losses"], *columns):
        common.row(*cells)
