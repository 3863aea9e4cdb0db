"""How soon the default sampler and pruner reach the best validation AUC of a random search. It uses one core.

Whole learning curves of random designs are recorded once, in RECORDS. A random search is a replay of a shuffled part
of them, and so is "random + pruner", which is free to try again with another pruner. The default search runs live.
"""

import argparse
import json
import math
import random
import statistics
from pathlib import Path

import optuna
import torch
from optuna.trial import TrialState, create_trial

from autoctr.files import scratch_folder
from autoctr.searching.proposer import Limits, Proposer
from autoctr.searching.pruner import ClimbAwarePruner
from autoctr.searching.space import Space
from autoctr.study import trials
from autoctr.training import devices
from autoctr.training.feed import Store
from benchmarks import common
from benchmarks.trials import encoded, learning_curve, random_design


def record(store, seconds):
    curves = []
    while (spent := sum(step for curve in curves for step, _ in curve)) < seconds:
        design = random_design(len(curves))
        curves.append(list(learning_curve(design, store, len(curves), min(seconds / 8, seconds - spent + 1))))
    return curves


def run(next_trial, pruner, seconds, target=math.inf):
    """The best AUC within the training time, and when it first reached the target."""
    storage = optuna.storages.InMemoryStorage()
    study, spent, best = optuna.create_study(storage=storage, direction="maximize"), 0, 0
    while upcoming := next_trial(study):
        number, state, aucs = storage.create_new_trial(study._study_id, upcoming[0]), TrialState.COMPLETE, [0]
        for check, (step, auc) in enumerate(upcoming[1], 1):
            if (spent := spent + step) > seconds:
                return best, math.inf
            if (best := max(best, auc)) >= target:
                return best, spent
            aucs.append(auc)
            storage.set_trial_intermediate_value(number, check, auc)
            if pruner.prune(study, storage.get_trial(number)):
                state = TrialState.PRUNED
                break
        storage.set_trial_state_values(number, state, [max(aucs)])
    return best, math.inf


def replay(curves, seed):
    order = random.Random(seed).sample(curves, len(curves))
    return lambda _: order and (create_trial(state=TrialState.RUNNING), order.pop())


def live(space, store, seed, seconds):
    proposer = Proposer(space, store.dataset, seed, Limits())

    def next_trial(study):
        member = trials.member(trial := proposer.propose(study, n_threads=1))
        return trial, learning_curve(member.design, store, member.seed, seconds)

    return next_trial


def compare(folder, records, seconds, n_seeds):
    """For each seed, the share of random search's time that the pruner alone and the default search need."""
    space = Space.load("default")
    with scratch_folder() as scratch:
        store = Store(encoded(folder, scratch / "data", space.most_combinations()).without_test(), devices.best())
        if not (file := records / f"{folder.name}.json").exists():
            records.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(record(store, 1.5 * seconds)))
        curves = json.loads(file.read_text())
        for seed in range(n_seeds):
            target, _ = run(replay(curves, seed), optuna.pruners.NopPruner(), seconds)
            rivals = (replay(curves, seed), live(space, store, seed, seconds))
            limits = (seconds, seconds / 2)
            yield target, *(run(r, ClimbAwarePruner(), limit, target)[1] / seconds for r, limit in zip(rivals, limits))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="each with train, valid and test files")
    parser.add_argument("--records", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=120, help="of training for the random search")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    devices.tune_memory()
    torch.set_num_threads(1)
    common.header("Set", "Random search's best", "Random + pruner: share of its time", "Default: share of its time")
    shares = []
    for folder in arguments.folders:
        targets, pruned, default = zip(*compare(folder, arguments.records, arguments.seconds, arguments.seeds))
        shares += default
        common.row(
            folder.name, *(", ".join(f"{x:.{n}f}" for x in xs) for xs, n in ((targets, 4), (pruned, 2), (default, 2)))
        )
    print(f"\nMedian for the default search: {statistics.median(shares):.2f} (inf: not within half the time)")
