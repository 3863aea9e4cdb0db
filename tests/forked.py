"""The command line, forked from a process that has imported the large libraries. That saves seconds a command."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

# Neither autoctr nor Ray is among them: a command must import those itself, with Ray's safe settings in place.
LIBRARIES = ["torch", "pandas", "pyarrow.compute", "scipy.optimize", "optuna_dashboard", "plotly.graph_objects"]
STREAMS = {1: "stdout", 2: "stderr"}


def run(arguments, timeout):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LIBRARIES)
    with tempfile.TemporaryDirectory() as folder:
        process = context.Process(target=_command, args=(arguments, dict(os.environ), folder))
        process.start()
        try:
            process.join(timeout)
        finally:
            process.kill()
            process.join()
        printed = [Path(folder, name).read_text() for name in STREAMS.values()]
    return subprocess.CompletedProcess(arguments, process.exitcode, *printed)


def _command(arguments, environment, folder):
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, name in STREAMS.items():
        with Path(folder, name).open("w") as file:
            os.dup2(file.fileno(), descriptor)
    sys.argv = ["autoctr", *arguments]
    runpy.run_module("autoctr", run_name="__main__")
