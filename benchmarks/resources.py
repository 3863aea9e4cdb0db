"""The time, memory and disk of a whole search: on ever larger Criteo-shaped files, or over many small trials."""

import argparse
import signal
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


class Search:
    def __init__(self, data, study, *flags):
        self.folder, self.started = StudyFolder(study), time.time()
        command = [sys.executable, "-m", "autoctr", "search", "--dataset", data, "--study", study, *map(str, flags)]
        self.process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def trials(self):
        assert self.process.poll() in (None, 0), "the search failed"
        return trials.read(self.folder) if self.folder.exists else []

    def memory(self):
        """GB of the driver, of the workers and of all processes. Mapped files count only in the last figure."""
        driver = workers = total = with_files = 0
        for process in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.Error):
                usage = process.memory_info()
                own = (usage.rss - usage.shared) / 1e9
                driver += own * (process == self.process)
                workers += own * common.is_worker(process)
                total, with_files = total + own, with_files + process.memory_full_info().pss / 1e9
        return driver, workers, total, with_files

    def disk(self):
        size = 0
        for file in self.folder.path.rglob("*"):
            with suppress(FileNotFoundError):
                size += file.stat().st_size
        return size / 1e9


def sizes(scratch, counts, refresh):
    common.header("Rows", "File GB", "Seconds to the first trial", "Peak GB", "With mapped files", "Study GB")
    for n_rows in counts:
        file, peaks = criteo_shaped.write(scratch / "rows.csv", n_rows, timed=bool(refresh)), (0, 0)
        search = Search(
            file, scratch / str(n_rows), *(["--refresh", refresh] if refresh not in (None, "never") else [])
        )
        while sum(len(trial.intermediate_values) for trial in search.trials()) < 4:
            peaks = tuple(map(max, peaks, search.memory()[2:]))
            time.sleep(0.5)
        start = search.trials()[0].datetime_start.timestamp() - search.started
        search.process.send_signal(signal.SIGINT)
        search.process.wait()
        common.row(f"{n_rows:,}", *(f"{x:.1f}" for x in (file.stat().st_size / 1e9, start, *peaks, search.disk())))


def many_trials(scratch, n_trials=500):
    autoctr.sample(data := scratch / "synthetic.csv", 5000)
    search = Search(data, scratch / "many", "--space", "quick", "--trials", n_trials + 10)
    common.header("Trials", "Driver GB", "Workers GB", "Study MB")
    for mark in range(100, n_trials + 1, 100):
        while len(search.trials()) < mark:
            time.sleep(2)
        common.row(mark, *(f"{x:.2f}" for x in search.memory()[:2]), f"{1000 * search.disk():.0f}")
    search.process.wait()


def overheads(scratch):
    autoctr.sample(data := scratch / "synthetic.csv")
    search = Search(data, scratch / "busy", "--time-budget", "2m")
    search.process.wait()
    whole, known, n_workers = time.time() - search.started, search.trials(), psutil.cpu_count()
    busy = autoctr.open_study(search.folder.path).summary()["training_seconds"] / n_workers
    ends = [trial.datetime_complete.timestamp() for trial in known if trial.datetime_complete]
    first = min(ends[trial.number] - trial.user_attrs["seconds"] for trial in known[:n_workers]) - search.started
    print(f"{len(known)} trials. The first trained from {first:.1f} s on, and the command took {whole:.0f} s.")
    print(f"Workers were busy for {busy / 120:.0%} of the 2 minutes, and {busy / (120 - first):.0%} from then on.")
    help_seconds = min(common.timed(subprocess.check_output, [sys.executable, "-m", "autoctr", "-h"])[1] for _ in "123")
    print(f"--help took {help_seconds:.2f} s.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["sizes", "trials", "overheads"])
    parser.add_argument("--rows", type=int, nargs="+", default=[460_000, 4_600_000, 46_000_000])
    parser.add_argument("--refresh", help="a period or `never`. The files then have an event time.")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        if arguments.what == "sizes":
            sizes(scratch, arguments.rows, arguments.refresh)
        else:
            (many_trials if arguments.what == "trials" else overheads)(scratch)
