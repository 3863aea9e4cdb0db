"""Kills a search's driver and workers at random moments, and checks after each that nothing finished was lost."""

import random
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from itertools import cycle, islice

import psutil
from optuna.trial import TrialState

import autoctr
from autoctr.files import scratch_folder
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import Results

KILLS = ("driver", "starting driver", "worker", "driver", "worker", "SIGINT", "SIGTERM")
FINAL_KILLS = ("driver", "worker", "SIGINT", "driver", "SIGTERM")


class Witness:
    """Remembers every finished trial, and all kept weights and fold scores, that it has seen."""

    def __init__(self, path):
        self.path, self.finished, self.weights, self.final = path, {}, {}, {}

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
            single = results.frozen([trials.member(results.best_single)])
            assert abs(single.scores["valid"].auc - results.best_single.value) < 1e-6, "the best trial changed"
            results.weights(results.best())
        # A file that was made again would hold the same bytes, so its time is compared too.
        final = {file.name: (file.read_bytes(), file.stat().st_mtime_ns) for file in final_files(self.path)}
        assert final.items() >= self.final.items(), "work of the final stage was lost"
        self.final = final


def final_files(study):
    """The fold scores and the refitted networks that are whole. A network is so once it has its checksum."""
    networks = [listing.with_suffix(".safetensors") for listing in study.glob("final/network-*.sha256")]
    return [*study.glob("final/folds-*.npz"), *networks]


def is_worker(process):
    """Ray gives it one title between steps, and another in them."""
    return "".join(process.cmdline()).startswith(("ray::Worker", "ray::ResourceTrainable"))


def workers(driver):
    found = []
    for child in driver.children(recursive=True):
        with suppress(psutil.Error):
            if is_worker(child):
                found.append(child)
    return found


def wait_for_workers(driver):
    while not (found := workers(driver)):
        assert driver.poll() is None, "the search ended before the kills did"
        time.sleep(0.05)
    return found


class Victim:
    """A search that is started again whenever its driver has been killed."""

    def __init__(self, command, witness, rng):
        self.command, self.witness, self.rng = command, witness, rng
        self._driver = None

    @property
    def driver(self):
        self._driver = self._driver or psutil.Popen(self.command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return self._driver

    def kill(self, kind):
        if kind == "worker":
            self.rng.choice(wait_for_workers(self.driver)).kill()
            return
        family = self.driver.children(recursive=True)
        self.driver.send_signal(getattr(signal, kind, signal.SIGKILL))
        self.driver.wait(20)
        alive = psutil.wait_procs(family, 20)[1]
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive), f"left behind: {alive}"
        self._driver = None
        self.witness.check()
        print(f"{kind}: {len(self.witness.finished)} trials, {len(self.witness.final)} final files", flush=True)

    def kill_among_trials(self, kind):
        driver = self.driver
        if kind != "starting driver":
            wait_for_workers(driver)
        time.sleep(self.rng.uniform(0, 4 if kind == "starting driver" else 1.5))
        self.kill(kind)

    def kill_in_final_stage(self, kind):
        """Just after it has kept one more file. Returns False if the stage ended first."""
        n_files = len(final_files(self.witness.path))
        while len(final_files(self.witness.path)) == n_files and self.driver.poll() is None:
            time.sleep(0.01)
        if (self.witness.path / "final/finished.yaml").exists():
            return False
        self.kill(kind)
        return True


def run(n_kills, n_final_kills, seed, n_rows=20_000):
    """Returns the trials' states, and how many kills fell in the final stage."""
    n_trials = 15 + 4 * n_kills
    with scratch_folder() as scratch:
        autoctr.sample(data := scratch / "synthetic.csv", n_rows)
        command = [sys.executable, "-m", "autoctr", "search", "--dataset", data, "--study", scratch / "study"]
        command += ["--shuffle", "--space", "quick", "--workers", "2", "--trials", str(n_trials)]
        witness = Witness(scratch / "study")
        victim = Victim(command, witness, random.Random(seed))
        for kind in islice(cycle(KILLS), n_kills):
            victim.kill_among_trials(kind)
        n_landed = sum(map(victim.kill_in_final_stage, islice(cycle(FINAL_KILLS), n_final_kills)))
        assert victim.driver.wait() == 0
        witness.check()
        study = autoctr.open_study(witness.path)
        assert sorted(witness.finished) == list(range(n_trials)) == list(study.trials.index)
        n_kept = len(list(witness.path.glob("final/network-*.safetensors")))
        assert len(study.export(scratch / "model").config.networks) == n_kept > 1, "a refitted network was lost"
        study.export(scratch / "model", ensemble=True)
    return Counter(state.name.lower() for state, *_ in witness.finished.values()), n_landed
