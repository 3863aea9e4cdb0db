"""The report and the dashboard, in a real browser. Set AUTOCTR_SCREENSHOTS to a folder to keep pictures."""

import copy
import http.client
import os
import random
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from optuna.trial import TrialState
from playwright.sync_api import sync_playwright

import autoctr
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.trials import TrialLog
from tests import helpers

FIGURES = {"sets", "progress", "curves", "latency", "size", "roc", "calibration", "importance", "similarity", "before"}
HOSTILE = ["<script>alert(1)</script>", "<img src=x onerror=alert(2)>", "=1+1", "[bold]\x1b[31mred"]
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def page(browser, request):
    page, faults = browser.new_page(viewport={"width": 1366, "height": 860}), []
    page.set_default_timeout(60_000)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", faults.append)
    page.on("request", lambda sent: urlsplit(sent.url).hostname not in (None, "127.0.0.1") and faults.append(sent.url))
    yield page
    if folder := os.environ.get("AUTOCTR_SCREENSHOTS"):
        page.screenshot(path=Path(folder, f"{request.node.name}.png"), full_page=True)
    page.close()
    assert not faults


def add(log, trial):
    log.study.add_trial(trial)
    log.save(len(log.trials) - 1)


def drawn_figures(page, report):
    page.goto(report.resolve().as_uri())
    page.wait_for_function("[...document.querySelectorAll('.figure')].every(f => f.querySelector('.trace'))")
    return set(page.eval_on_selector_all(".figure", "figures => figures.map(f => f.id)"))


def test_report(page, searched):
    assert drawn_figures(page, searched.study / "report.html") >= FIGURES | {"effects"}
    for part, found in searched.summary["evidence"].items():
        assert f"{part}\t{found['verdict']}\t{found['effect']:+.4f}" in page.inner_text("#evidence")
        assert f"{part}: {found['verdict']}" in page.text_content("#effects")
    assert f"test AUC is {searched.summary['test_auc']:.4f}" in page.inner_text(".answer")


def test_dashboard_shows_pruned_curves_the_note_and_the_figures(page, searched):
    page.goto(url := autoctr.open_study(searched.study).dashboard(0))
    page.wait_for_function(
        f"document.querySelector('#graph-intermediate-values')?.data?.length === {helpers.N_SEARCHED}"
    )
    assert page.locator("#graph-intermediate-values .trace").count() >= 20
    page.get_by_text("AUC by operation set").wait_for()
    page.goto(f"{url}/note")
    page.get_by_text(f"Winner: trial {searched.summary['best_trial']}").wait_for()
    page.get_by_role("cell", name="bi_interaction").wait_for()
    pruned = autoctr.open_study(searched.study).trials.query("state == 'pruned'")["trial"].iloc[0]
    page.goto(f"{url}/trials?numbers={pruned}")
    page.get_by_text("Pruned", exact=True).first.wait_for()
    page.goto(f"{url}/trials?numbers=0")
    page.get_by_text("latency_ms").wait_for()
    assert all(name in page.inner_text("body") for name in ("operations", "parameters", "logloss"))
    page.goto(url)
    page.wait_for_selector("#graph-intermediate-values .trace")


def test_hundreds_of_trials(page, study_copy):
    log, rng = TrialLog(StudyFolder(study_copy)), random.Random(0)
    originals = list(log.trials)
    while len(log.trials) < 200:
        trial, shift = copy.deepcopy(rng.choice(originals)), rng.uniform(0, 0.02)
        trial.intermediate_values = {check: auc - shift for check, auc in enumerate(trials.curve(trial)[:2], 1)}
        trial.value, trial.user_attrs["origin"] = trial.value - shift, "sampled"
        trial.state = TrialState.PRUNED
        add(log, trial)
    study = autoctr.open_study(study_copy)
    page.goto(study.dashboard(0))  # while the writer is still at work
    page.wait_for_function("document.querySelector('#graph-intermediate-values')?.data?.length === 200")
    assert drawn_figures(page, study.report()) >= FIGURES | {"effects"}
    log.close()


def test_one_trial_and_hostile_names_stay_text(page, cli):
    rows = helpers.clicks()
    rows.rename(columns=dict(zip(rows, HOSTILE))).assign(click=rows["click"].map({0: "no", 1: "<b>"})).to_csv("a.csv")
    done = helpers.run("search", "--dataset", "a.csv", "--space", "non", "--trials", 1, "--time-budget", "2m")
    assert "\x1b" not in done.stdout + done.stderr + cli("inspect", "--dataset", "a.csv")
    assert "[bold]\\x1b[31mred" in done.stderr
    page.goto(autoctr.open_study().dashboard(0))
    page.wait_for_selector("#graph-intermediate-values .trace")
    assert drawn_figures(page, Path("studies/a/report.html")) == FIGURES | {"after"}
    assert page.inner_text("#evidence").count("untested") == done.stdout.count("  untested") == 3
    for name in HOSTILE[:3]:
        assert name in page.inner_text("#columns") and name in page.text_content("#importance")


def test_the_trials_table_is_exported_with_text_as_text(study_copy, cli):
    log = TrialLog(StudyFolder(study_copy))
    trial = copy.deepcopy(next(trial for trial in log.trials if trial.state == TrialState.PRUNED))
    trial.user_attrs["reason"] = "=1+1"
    add(log, trial)
    cli("report", study_copy, "-o", "trials.csv")
    table = pd.read_csv("trials.csv")
    assert table["reason"].iloc[-1] == "'=1+1"
    assert list(table["valid_auc"]) == pytest.approx(list(autoctr.open_study(study_copy).trials["valid_auc"]))


def test_the_dashboard_is_read_only_and_refuses_foreign_hosts(study_copy):
    address, before = urlsplit(autoctr.open_study(study_copy).dashboard(0)), (study_copy / "study.db").read_bytes()

    def status(method, path, **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request(method, path, "{}", headers)
        return connection.getresponse().status

    assert address.hostname == "127.0.0.1" and status("GET", "/api/studies/1") == 200
    assert status("GET", "/api/studies/1", Host="other.example") == 403
    assert status("DELETE", "/api/studies/1") == status("POST", "/api/studies/1/rename") == 403
    assert (study_copy / "study.db").read_bytes() == before
