"""Each rule of the sampler and the pruner, taken out in turn. No test row is used.

Every run starts from a finished study's starters and first pairs, and samples trials on one core for the same time.
"""

import argparse
import math
import os
import shutil
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, nullcontext
from itertools import product, takewhile
from multiprocessing import get_context
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple
from unittest.mock import patch

import torch
from optuna.pruners import MedianPruner

from autoctr import devices
from autoctr.files import scratch_folder
from autoctr.searching import pruner, sampler
from autoctr.searching.budget import Budget
from autoctr.searching.limits import Assessor, Limits
from autoctr.searching.lineup import LineupChooser
from autoctr.searching.space import Space
from autoctr.searching.trial_runner import TrialRunner
from autoctr.study import trials
from autoctr.study.folder import StudyFolder, TimeSpent
from autoctr.study.results import Results
from autoctr.study.standing import Standing
from autoctr.study.trial_log import TrialLog
from autoctr.training.feed import DeviceData
from benchmarks import common

# A trial must not find the checkpoint of the one that had its number, which would also start a default Ray.
OF_LATER_TRIALS = ("study.db*", "checkpoints", "final", "best.yaml")
ALL_RULES = "Nothing"
ALL_SETTINGS = 1000
TAKEN_OUT = {
    ALL_RULES: nullcontext,
    "Pruning": lambda: patch.object(pruner.ClimbAwarePruner, "prune", lambda *_: False),
    "Sparing slow starters": lambda: patch.object(pruner, "ClimbAwarePruner", lambda: MedianPruner(pruner.N_LEADERS)),
    "Cutting costly designs down": lambda: patch.object(sampler, "COST_MARGIN", math.inf),
    "Families": lambda: patch.object(sampler, "N_FAMILIES", 1),
    "Passing over hopeless families": lambda: patch.object(sampler, "HOPELESS_LAG", math.inf),
    "Changing few settings": lambda: patch.multiple(sampler, MIN_CHANGES=ALL_SETTINGS, MAX_CHANGES=ALL_SETTINGS),
}


class Outcome(NamedTuple):
    n_trials: int
    best_auc: float
    blend_auc: float


def sampled(study, rule, seed, seconds):
    devices.tune_memory()
    with scratch_folder() as scratch, TAKEN_OUT[rule](), devices.cpu_settings(1):
        first_trials = list(takewhile(is_not_sampled, trials.read(StudyFolder(study))))
        folder = StudyFolder(scratch / "study")
        shutil.copytree(study, folder.path, ignore=shutil.ignore_patterns(*OF_LATER_TRIALS))
        dataset = folder.encoded_log.dataset().without_test()
        assessor = Assessor(Space.load("default"), dataset, Limits())
        proposer = sampler.LeaderSampler(assessor, seed)
        with closing(TrialLog(folder, None, proposer, pruner.ClimbAwarePruner())) as log:
            log.study.add_trials(first_trials)
            for trial in first_trials:
                log.save(trial.number)
            budget = Budget.of(None, seconds, 0, time.monotonic(), TimeSpent())
            runner = TrialRunner(folder, log, assessor, budget, n_threads=1, on_finished=lambda _: None)
            worker_data = SimpleNamespace(trial=DeviceData(dataset, torch.device("cpu")))
            while budget.seconds_left > 0:
                job = runner.start_sampled(proposer, budget.seconds_left)
                for update in job.run(worker_data):
                    if runner.on_update(job.number, update):
                        break
            standing = Standing(log.trials)
            members = LineupChooser(folder, Limits(), max_trials=None, n_workers=1).as_trained(standing)
            blend = Results(folder, log.trials).frozen(members)
        return Outcome(len(standing.trials) - len(first_trials), standing.ranked[0].value, blend.scores["valid"].auc)


def is_not_sampled(trial):
    return not trials.record(trial).is_sampled


def mean_with_error(changes):
    return f"{statistics.mean(changes):+.4f} ± {statistics.stdev(changes) / math.sqrt(len(changes)):.4f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", type=Path, help="of the default space")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--seconds", type=int, default=60)
    arguments = parser.parse_args()
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # for the pool: Ray's defaults contact outside addresses
    cases = list(product(arguments.studies, range(arguments.seeds)))
    common.header("Taken out", "Trials", "Change in the best trial's AUC", "Change in the blend's AUC")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        runs = {
            rule: [pool.submit(sampled, study, rule, seed, arguments.seconds) for study, seed in cases]
            for rule in TAKEN_OUT
        }
        for rule, own in runs.items():
            pairs = [(run.result(), whole.result()) for run, whole in zip(own, runs[ALL_RULES])]
            common.row(
                rule,
                f"{statistics.mean(without.n_trials for without, _ in pairs):.0f}",
                mean_with_error([without.best_auc - whole.best_auc for without, whole in pairs]),
                mean_with_error([without.blend_auc - whole.blend_auc for without, whole in pairs]),
            )
