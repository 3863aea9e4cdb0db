"""The peers' environment, child processes, and Markdown tables."""

import json
import os
import subprocess
import sys
import time
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
PEERS = Path(os.environ.get("AUTOCTR_PEERS", ROOT / ".venv-peers"))
PINNED = ("fuxictr==2.3.10", "torch-rechub==0.9.0", "catboost==1.2.10", "lightgbm==4.7.0")


def peers_python():
    """The peers' interpreter: AUTOCTR_PEERS names its environment, which is made from PyPI on first use."""
    python = PEERS / "bin" / "python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", PEERS], check=True)
        torch = f"torch=={version('torch').partition('+')[0]}"
        _install(python, torch, *PINNED, "polars<2", "requests")
        _install(python, "--no-deps", "deepctr-torch==0.3.0")  # it asks for TensorFlow, and needs none
    return python


def autogluon_python():
    """AutoGluon has no release for Python 3.14, so it gets an environment of its own, without Ray and fastai."""
    folder = PEERS.with_name(f"{PEERS.name}-autogluon")
    python = folder / "bin" / "python"
    if not python.exists():
        subprocess.run([os.environ.get("AUTOGLUON_PYTHON", "python3.13"), "-m", "venv", folder], check=True)
        _install(python, "torch", "autogluon.tabular[lightgbm,catboost,xgboost]==1.6.3", "einops")
    return python


def _install(python, *requirements):
    subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)


def call(python, module, *arguments):
    """Run a module in a process of its own, and parse the JSON on its last line."""
    done = subprocess.run([python, "-m", module, *map(str, arguments)], capture_output=True, text=True, cwd=ROOT)
    if done.returncode:
        raise RuntimeError(f"{module} failed:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def autoctr(*arguments):
    return call(sys.executable, "autoctr", *arguments, "--json")


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def header(*cells):
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
