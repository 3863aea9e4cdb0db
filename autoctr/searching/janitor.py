"""A small process that tidies up after a search that was killed.

Ray's agents can outlive it by minutes, and its temporary folder would stay.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def watching(scratch: Path) -> Iterator[None]:
    command = [sys.executable, "-P", __file__, str(scratch.resolve()), str(os.getpid())]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True):
        yield


def _tidy(scratch: Path, search_pid: int) -> None:
    """This run's Ray processes are known by their log files. The search has one too, and may live under /home/ray/."""
    for process in psutil.process_iter():
        if process.pid == search_pid:
            continue
        with suppress(psutil.Error):
            is_ray = any(word.startswith("ray::") or "/ray/" in word for word in process.cmdline()[:3])
            if is_ray and any(Path(file.path).is_relative_to(scratch) for file in process.open_files()):
                process.kill()
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    sys.stdin.read()  # ends when the search does, however it does
    _tidy(Path(sys.argv[1]), int(sys.argv[2]))
