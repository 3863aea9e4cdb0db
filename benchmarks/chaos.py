"""Kills a search's driver and workers at random moments, and checks after each that nothing finished was lost."""

import argparse
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
from optuna.trial import TrialState

import autoctr
from autoctr.files import scratch_folder
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import Results
from benchmarks import common

KILLS = ("driver", "starting driver", "worker", "driver", "worker", "SIGINT", "SIGTERM")


class Witness:
    """Remembers every finished trial and kept weights that it has seen."""

    def __init__(self, path):
        self.path, self.finished, self.weights = path, {}, {}

    def check(self):
        if not (folder := StudyFolder(self.path)).exists:
            assert not self.finished, "the study is gone"
            return
        known = trials.read(folder)
        now = {t.number: (t.state, t.value, t.params, trials.curve(t)) for t in known if t.state.is_finished()}
        assert all(now.get(number) == trial for number, trial in self.finished.items()), "a finished trial changed"
        self.finished = now
        if any(state == TrialState.COMPLETE for state, *_ in now.values()):
            results = Results(folder, known)
            assert results.finalists[0].value == max(t.value for t in known if t.state == TrialState.COMPLETE)
            for number in results.valid_logits:
                packed = folder.weights(number).read_bytes()
                assert self.weights.setdefault(number, packed) == packed, "a finalist's weights changed"
            assert abs(results.best().scores["valid"].auc - results.winner.value) < 1e-6, "the winner changed"


def workers(driver):
    found = []
    for child in driver.children(recursive=True):
        with suppress(psutil.Error):
            found += [child] * common.is_worker(child)
    return found


def wait_for_workers(driver):
    while not (found := workers(driver)):
        assert driver.poll() is None, "the search ended before the kills did"
        time.sleep(0.05)
    return found


def run(n_kills, seed):
    rng, n_trials = random.Random(seed), 15 + 4 * n_kills
    with scratch_folder() as scratch:
        autoctr.sample(data := scratch / "synthetic.csv", 20_000)
        command = [sys.executable, "-m", "autoctr", "search", "--dataset", data, "--study", scratch / "study"]
        command += ["--space", "quick", "--workers", "2", "--trials", str(n_trials)]
        witness, driver = Witness(scratch / "study"), None
        for index in range(n_kills):
            driver = driver or psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            if (kill := KILLS[index % len(KILLS)]) != "starting driver":
                wait_for_workers(driver)
            time.sleep(rng.uniform(0, 4 if kill == "starting driver" else 1.5))
            if kill == "worker":
                rng.choice(wait_for_workers(driver)).kill()
                continue
            family = driver.children(recursive=True)
            driver.send_signal(getattr(signal, kill, signal.SIGKILL))
            driver.wait(20)
            alive = psutil.wait_procs(family, 20)[1]
            assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive), f"left behind: {alive}"
            driver = None
            witness.check()
            print(f"kill {index + 1} ({kill}): {len(witness.finished)} trials finished", flush=True)
        assert (driver or psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)).wait() == 0
        witness.check()
        assert sorted(witness.finished) == list(range(n_trials)) == list(autoctr.open_study(witness.path).trials.index)
        autoctr.open_study(witness.path).export(scratch / "model", ensemble=True)
    return Counter(state.name.lower() for state, *_ in witness.finished.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print(f"Nothing was lost in {arguments.kills} kills. Trials: {dict(run(arguments.kills, arguments.seed))}")
