import json
import os
import shutil
import sys
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
import yaml

import autoctr
from autoctr.cli.main import main
from tests import helpers

torch.set_num_threads(1)  # the networks here are tiny
# The tests' processes outnumber the cores, so a thread that spins while it waits would slow them all.
os.environ.update(OMP_WAIT_POLICY="passive", OPENBLAS_NUM_THREADS="1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a search run in one process, so that it is run once."""
    for item in items:
        for shared in {"searched", "first_study"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(shared))


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, monkeypatch):
    """The command line, in this process. For the commands that don't start Ray."""

    def call(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["autoctr", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        out, err = capsys.readouterr()
        assert ending.value.code == status, out + err
        return json.loads(out) if "--json" in arguments and not status else out + err

    return call


@pytest.fixture(scope="session")
def brief(tmp_path_factory):
    """A config that trains in a blink, with every kind of encoding."""
    path = tmp_path_factory.mktemp("config") / "brief.yaml"
    path.write_text(
        yaml.safe_dump(helpers.BRIEF | {"encoding": {"label_statistics": True, "n_combinations": 2, "history": True}})
    )
    return path


@pytest.fixture(scope="session")
def model_folder(brief, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    helpers.clicks().to_csv(folder / "clicks.csv", index=False)
    autoctr.train(brief, folder / "clicks.csv", folder / "model", quiet=True)
    return folder / "model"


@pytest.fixture(scope="session")
def model(model_folder):
    return autoctr.load(model_folder)


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """One search of the synthetic sample without its times, for the tests that only read it."""
    folder = tmp_path_factory.mktemp("searched")
    data, test, study = folder / "synthetic.csv", folder / "held.csv", folder / "study"
    best_auc = autoctr.sample(data, 60_000)
    rows = pd.read_csv(data, dtype=str).drop(columns="shown_at").sample(frac=1, random_state=0)
    rows[:40_000].to_csv(data, index=False)
    rows[40_000:].to_csv(test, index=False)
    # The default space, with short trials and no further baselines, which leaves room for the sampler and the pruner.
    space = helpers.yaml_file({"baselines": [], "recipe": {"max_epochs": 4}}, folder / "space.yaml")
    flags = ["--space", space, "--test", test, "--trials", helpers.N_SEARCHED, "--max-params", 150_000]
    done = helpers.run_afresh("search", "--dataset", data, "--study", study, *flags)
    summary = autoctr.open_study(study).summary()
    return SimpleNamespace(
        data=data, test=test, study=study, flags=flags, best_auc=best_auc, done=done, summary=summary
    )


@pytest.fixture
def study_copy(searched, tmp_path):
    return shutil.copytree(searched.study, tmp_path / "moved ?#% study")
