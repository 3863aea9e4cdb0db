"""The time, memory and disk of a whole search: on ever larger Criteo-shaped files, or over many small trials."""

import argparse
import subprocess
import sys
import time
from contextlib import suppress

import psutil

import autoctr
from autoctr.files import scratch_folder
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from benchmarks import common, criteo_shaped
from tests.searching.chaos import is_worker


class Command:
    """One of autoctr's commands on a study, watched from outside."""

    def __init__(self, study, *arguments):
        self.folder, self.started = StudyFolder(study), time.time()
        command = [sys.executable, "-m", "autoctr", *map(str, arguments)]
        self.process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    @classmethod
    def search(cls, data, study, *flags):
        return cls(study, "search", "--dataset", data, "--study", study, *flags)

    def trials(self):
        assert self.process.poll() in (None, 0), "the command failed"
        return trials.read(self.folder) if self.folder.exists else []

    def peak_until(self, is_over=lambda: False):
        """The seconds until then, or until the command ends, and the peak GB of all its processes."""
        start, peak = time.time(), 0
        while self.process.poll() is None and not is_over():
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, self.memory()[2])
            time.sleep(0.5)
        assert not self.process.returncode, "the command failed"
        return f"{time.time() - start:.0f} s, {peak:.1f} GB"

    def memory(self):
        """GB of the driver, of the workers and of all processes, without mapped files."""
        driver = workers = total = 0
        for process in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.Error):
                usage = process.memory_info()
                own = (usage.rss - usage.shared) / 1e9
                driver += own * (process == self.process)
                workers += own * is_worker(process)
                total += own
        return driver, workers, total

    def disk(self):
        size = 0
        for file in self.folder.path.rglob("*"):
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return size / 1e9


def stages(scratch, n_rows, refresh, budget):
    file, study = criteo_shaped.write(scratch / "rows.csv", n_rows, timed=bool(refresh)), scratch / str(n_rows)
    flags = ["--time-budget", budget, *(["--refresh", refresh] if refresh not in (None, "never") else [])]
    search = Command.search(file, study, *flags)
    encoding = search.peak_until(search.trials)
    searching = search.peak_until(lambda: search.folder.final.finished)
    scoring = search.peak_until()
    export = Command(study, "export", study, "-o", scratch / "model").peak_until()
    sizes = (f"{gigabytes:.1f}" for gigabytes in (file.stat().st_size / 1e9, search.disk()))
    common.row(f"{n_rows:,}", *sizes, encoding, searching, scoring, export)


def many_trials(scratch, n_trials=500):
    autoctr.sample(data := scratch / "synthetic.csv", 5000)
    search = Command.search(data, scratch / "many", "--space", "quick", "--trials", n_trials + 10)
    common.header("Trials", "Driver GB", "Workers GB", "Study MB")
    for mark in range(100, n_trials + 1, 100):
        while len(search.trials()) < mark:
            time.sleep(2)
        common.row(mark, *(f"{x:.2f}" for x in search.memory()[:2]), f"{1000 * search.disk():.0f}")
    search.process.wait()


def overheads(scratch):
    autoctr.sample(data := scratch / "synthetic.csv")
    search = Command.search(data, scratch / "busy", "--time-budget", "2m")
    search.process.wait()
    whole, known, n_workers = time.time() - search.started, search.trials(), psutil.cpu_count()
    busy = autoctr.open_study(search.folder.path).summary()["training_seconds"] / n_workers
    ends = [trial.datetime_complete.timestamp() for trial in known if trial.datetime_complete]
    first = min(ends[trial.number] - trials.seconds(trial) for trial in known[:n_workers]) - search.started
    print(f"{len(known)} trials. The first trained from {first:.1f} s on, and the command took {whole:.0f} s.")
    print(f"Workers were busy for {busy / 120:.0%} of the 2 minutes, and {busy / (120 - first):.0%} from then on.")
    help_seconds = min(common.timed(subprocess.check_output, [sys.executable, "-m", "autoctr", "-h"])[1] for _ in "123")
    print(f"--help took {help_seconds:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sizes", "trials", "overheads"])
    parser.add_argument("--rows", type=int, nargs="+", default=[460_000, 4_600_000, 46_000_000])
    parser.add_argument("--refresh", help="a period or `never`. The files then have an event time.")
    parser.add_argument("--time-budget", default="5m")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        if arguments.what == "sizes":
            common.header("Rows", "File GB", "Study GB", "To the first trial", "Trials", "Scoring", "Export")
            for n_rows in arguments.rows:
                stages(scratch, n_rows, arguments.refresh, arguments.time_budget)
        else:
            (many_trials if arguments.what == "trials" else overheads)(scratch)
