import os
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

import autoctr
from autoctr.data.log import DataRequest
from autoctr.searching.prepare import prepare
from autoctr.searching.request import SearchRequest
from autoctr.searching.space import Space
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from tests import helpers
from tests.searching import chaos


def test_one_worker_gives_the_same_study_through_ctrl_c_and_whatever_the_test_labels():
    helpers.clicks(2000).to_csv("train.csv", index=False)
    (test := helpers.clicks(1000, seed=1)).to_csv("test.csv", index=False)
    test.assign(click=1 - test["click"]).to_csv("flipped.csv", index=False)
    flags = ["--space", "quick", "--workers", "1", "--group", "country", "--trials"]
    first = helpers.search("train.csv", "first", "--test", "test.csv", *flags, 10)

    flags = ["--test", "flipped.csv", *flags]
    command = [*helpers.AUTOCTR, "search", "--dataset", "train.csv", "--study", "second", *flags, "9"]
    with tempfile.TemporaryDirectory("-with-a-name-that-is-too-long-for-a-socket") as temporary:
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": os.environ | {"TMPDIR": temporary}}
        driver = psutil.Popen(command, text=True, start_new_session=True, **options)
        next(line for line in driver.stderr if line.startswith("trial 2 "))
        family = driver.children(recursive=True)
        assert [folder.stat().st_mode & 0o777 for folder in Path(temporary).glob("autoctr-*")] == [0o700]
        assert list(Path(temporary).glob("autoctr-*/r/session_*/logs"))
        os.killpg(driver.pid, signal.SIGINT)  # as a terminal sends it
        out, err = driver.communicate(timeout=60)
        assert driver.returncode == 130 and "Best so far" in out and "same command" in out and "Traceback" not in err
        assert all(process.status() == psutil.STATUS_ZOMBIE for process in psutil.wait_procs(family, 10)[1])
        assert not list(Path(temporary).iterdir())
    second = helpers.search("train.csv", "second", *flags, 10)

    tables = [autoctr.open_study(name).trials for name in ("first", "second")]
    assert not len(tables[0].compare(tables[1]).drop(columns=["seconds", "finished_at", "latency_ms"]).columns)
    assert (second["best_trial"], second["valid_auc"]) == (first["best_trial"], first["valid_auc"])
    assert (second["test_auc"], second["test_gauc"]) == pytest.approx((1 - first["test_auc"], 1 - first["test_gauc"]))


def test_chaos():
    states, n_final_kills = chaos.run(n_kills=2, n_final_kills=1, seed=0, n_rows=4000)
    assert states.total() == 23 and n_final_kills > 0


def test_a_time_budget_ends_the_search_and_an_extension_finishes_the_trial_that_it_cut():
    autoctr.sample("clicks.csv", 5000)
    endless = {"extends": None, "recipe": {"max_epochs": 1e6, "patience": 10**6}}
    flags = ["--space", helpers.yaml_file(helpers.BRIEF | endless), "--workers", 1, "--time-budget", 4]
    helpers.search("clicks.csv", "study", *flags)
    helpers.search("clicks.csv", "study", *flags)
    known = trials.read(StudyFolder(Path("study")))
    finisher = next(trial for trial in known if trials.record(trial).continues == 0)
    assert trials.reason(known[0]) == "the time budget ran out"
    assert trials.member(finisher).seed == trials.member(known[0]).seed
    before, after = trials.curve(known[0])[:-1], trials.curve(finisher)
    assert after[: len(before)] == before and len(after) > len(before)


def test_what_changed_is_named():
    request, folder = SearchRequest(DataRequest(helpers.clicks())), Path("study")
    prepare(StudyFolder(folder), request, Space.load("quick"), print)
    for changed, space, message in [
        (replace(request, data=DataRequest(helpers.clicks(seed=1))), "quick", "the rows of --dataset"),
        (replace(request, data=DataRequest(helpers.clicks(), seed=3)), "quick", r"--seed \(was 0, now 3\)"),
        (replace(request, max_params=5), "quick", "--max-params"),
        (request, "dcn", "the space's architecture.d_embedding"),
    ]:
        with pytest.raises(autoctr.UserError, match=message):
            prepare(StudyFolder(folder), changed, Space.load(space), print)
