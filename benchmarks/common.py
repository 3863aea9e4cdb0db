"""The peers' environment, child processes, and Markdown tables."""

import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent


def peers_python(with_autogluon=False):
    """The peers' interpreter: AUTOCTR_PEERS names its environment, which is made from PyPI on first use."""
    folder = Path(os.environ.get("AUTOCTR_PEERS", ROOT / ".venv-peers"))
    python = folder / "bin" / "python"
    install = [python, "-m", "pip", "install", "--quiet"]
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        torch = f"torch=={version('torch').partition('+')[0]}"
        peers = ["fuxictr", "polars<2", "torch-rechub", "catboost", "requests"]
        subprocess.run([*install, torch, *peers], check=True)
        subprocess.run([*install, "--no-deps", "deepctr-torch"], check=True)  # it asks for TensorFlow, and needs none
    if with_autogluon:  # without its extras for Ray and fastai
        subprocess.run([*install, "autogluon.tabular[lightgbm,catboost,xgboost]", "einops"], check=True)
    return python


def call(python, module, *arguments):
    """Run a module in a process of its own, and parse the JSON on its last line."""
    done = subprocess.run([python, "-m", module, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        raise RuntimeError(f"{module} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def autoctr(*arguments):
    return call(sys.executable, "autoctr", *arguments, "--json")


def is_worker(process):
    """Ray gives it one title between steps, and another in them."""
    return "".join(process.cmdline()).startswith(("ray::Worker", "ray::ResourceTrainable"))


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
