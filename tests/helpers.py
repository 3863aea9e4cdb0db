import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml

from autoctr.data.read.source import open_source
from autoctr.serving.model import Pass
from tests import forked

ROOT = Path(__file__).parent.parent
AUTOCTR = [sys.executable, "-m", "autoctr"]
COMMAND_SECONDS = 400  # past this, it hangs
N_SEARCHED = 35  # enough for the starters, the first pairs and some sampled trials
BRIEF = {"architecture": {"d_embedding": 4, "dnn": {"depth": 1, "width": 16}}, "recipe": {"max_epochs": 2}}


def run(*arguments, status=0):
    """The command line, in a process of its own."""
    return _checked(forked.run(list(map(str, arguments)), COMMAND_SECONDS), status)


def run_afresh(*arguments, status=0, env=None):
    """The same in a new interpreter, as users run it. It is slower."""
    command = [*AUTOCTR, *map(str, arguments)]
    return _checked(subprocess.run(command, capture_output=True, text=True, timeout=COMMAND_SECONDS, env=env), status)


def _checked(done, status):
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def search(dataset, study, *arguments):
    return json.loads(run("search", "--dataset", dataset, "--study", study, "--json", *arguments).stdout)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return result


def codes(model, rows):
    """[rows, channels]: all that the networks get to see."""
    (batch,) = model._scored(Pass(open_source(rows)))
    return np.column_stack([batch.channels[name] for name in model._scorer.columns])


def run_onnx_example(rows, folder="model"):
    """Through the docs' example, which reads `new.csv` and `model`."""
    rows.to_csv("new.csv", index=False)
    (example,) = re.findall(r"```python\n(import csv.*?)```", (ROOT / "docs/production.md").read_text(), re.DOTALL)
    exec(example.replace('"model/', f'"{folder}/'), names := {})
    return SimpleNamespace(**names)


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


UNSHARE = ["unshare", "--net", "--mount", *["--map-root-user"] * (os.geteuid() != 0)]
LOOPBACK_ONLY = [*UNSHARE, "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
needs_namespaces = pytest.mark.skipif(
    not (shutil.which("unshare") and shutil.which("ip")) or subprocess.call([*LOOPBACK_ONLY, "true"]) != 0,
    reason="needs network namespaces",
)


def clicks(n_rows=600, seed=0):
    """A small log with a column of each kind, all of which matter."""
    rng = np.random.default_rng(seed)
    user, price, hours = (
        rng.integers(1, 40, n_rows),
        rng.lognormal(1, 1, n_rows).round(2),
        rng.integers(0, 2000, n_rows),
    )
    country = rng.choice(["NA", "US", "DE"], n_rows)
    tags = ["|".join(rng.choice(list("abcde"), rng.integers(0, 4), replace=False)) for _ in range(n_rows)]
    logits = np.sin(user) + (country == "NA") - 0.5 * np.log1p(price) + np.array(["a" in t for t in tags]) - 0.5
    return pd.DataFrame(
        {
            "user_id": user,
            "country": country,
            "price": price,
            "tags": tags,
            "shown_at": pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"),
            "click": (rng.random(n_rows) < 1 / (1 + np.exp(-logits))).astype(int),
        }
    )


def yaml_file(content, name="space.yaml"):
    Path(name).write_text(content if isinstance(content, str) else yaml.safe_dump(content))
    return Path(name).resolve()


def news(n_rows=6000, seed=0, n_days=10):
    """A timed log, out of order and with ties in time. Its items last two days, each with a click rate of its own."""
    rng = np.random.default_rng(seed)
    minutes = 10 * rng.integers(0, n_days * 144, n_rows)
    places = rng.integers(0, 8, n_rows)
    items = places + 8 * ((minutes + 360 * places) // 2880)
    users = rng.integers(0, 50, n_rows)
    logits = np.random.default_rng(0).normal(0, 1.2, 10_000)[items] + 0.7 * np.sin(users) - 0.5
    return pd.DataFrame(
        {
            "shown_at": pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "m"),
            "user": [f"u{user}" for user in users],
            "item": [f"i{item}" for item in items],
            "device": rng.choice(["phone", "desk"], n_rows),
            "click": (rng.random(n_rows) < 1 / (1 + np.exp(-logits))).astype(int),
        }
    )
