"""The report and the dashboard, in a real browser. Set AUTOCTR_SCREENSHOTS to a folder to keep pictures."""

import copy
import http.client
import json
import os
import random
import re
import shutil
import sqlite3
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
from optuna.trial import TrialState
from playwright.sync_api import expect, sync_playwright

import autoctr
from autoctr.api import jobs
from autoctr.cli import output
from autoctr.files import remove
from autoctr.reporting import dashboard_notes
from autoctr.reporting.dashboard import MAX_IMPORTANCES
from autoctr.study import trials
from autoctr.study.folder import Ablation, StudyFolder
from autoctr.study.results import Results
from autoctr.study.trial_log import TrialLog
from tests import helpers

FIGURES = {"sets", "progress", "curves", "latency", "size", "roc", "calibration", "similarity", "before"}
HOSTILE = ["<script>alert(1)</script>", "<img src=x onerror=alert(2)>", "=1+1", "[bold]\x1b[31mred"]
ALIKE = [f"the_same_long_start_of_two_columns_in_a_warehouse_{end}" for end in ("first", "second")]
SCREENS = {
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
    "desk": {"viewport": {"width": 1366, "height": 860}},
}
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def open_page(browser, request):
    """A page on which any error, dialog or outside request fails the test."""
    pages, faults = {}, []

    def note_if_outside(sent):
        if urlsplit(sent.url).hostname not in (None, "127.0.0.1"):
            faults.append(sent.url)

    def open_page(screen="desk", **options):
        page = pages[f"{screen}-{len(pages)}"] = browser.new_page(**SCREENS[screen], **options)
        page.set_default_timeout(60_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", note_if_outside)
        return page

    yield open_page
    for name, page in pages.items():
        if folder := os.environ.get("AUTOCTR_SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}-{name}.png"), full_page=True)
        page.close()
    assert not faults


@pytest.fixture
def page(open_page):
    return open_page()


def add(log, trial):
    log.study.add_trial(trial)
    log.save(len(log.trials) - 1)


def drawn_figures(page, report):
    page.goto(report.resolve().as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.figure')].every(f => f.querySelector('.trace'))")
    return set(page.eval_on_selector_all(".figure", "figures => figures.map(f => f.id)"))


def assert_readable_everywhere(open_page, report):
    """Returns the figures that were drawn."""
    for screen in SCREENS:
        page = open_page(screen)
        drawn = drawn_figures(page, report)
        for scheme in ("dark", "light"):
            page.emulate_media(color_scheme=scheme)
            found = page.evaluate(Path(__file__).with_name("measure_page.js").read_text())
            assert found["pageWidth"] == SCREENS[screen]["viewport"]["width"]
            assert found["narrowestPlot"] > 160
            assert found["lowestContrast"] > 4.5
            assert found["isDark"] == (scheme == "dark")
            assert not found["brokenWords"] and not found["hiddenBoxes"]
    return drawn


def test_report(open_page, searched):
    assert assert_readable_everywhere(open_page, searched.study / "report.html") >= FIGURES | {"effects"}


def test_a_swipe_on_a_figure_scrolls_the_page(open_page, searched):
    page = open_page("phone")
    drawn_figures(page, searched.study / "report.html")
    page.evaluate("document.querySelector('#curves').scrollIntoView({block: 'center'})")
    before = page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for kind, y in [("touchStart", 500), *(("touchMove", y) for y in range(480, 280, -20))]:
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 220, "y": y}]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY > {before + 100}", timeout=10_000)


def test_the_verdict_and_the_evidence_need_no_scripts(open_page, searched):
    page = open_page(java_script_enabled=False)
    page.goto((searched.study / "report.html").as_uri())
    verdict = page.inner_text("#verdict")
    assert f"test AUC is {searched.summary['test_auc']:.4f}" in verdict
    assert "logistic regression?\nYes." in verdict
    for part, found in searched.summary["evidence"].items():
        row = page.locator("#evidence tr", has=page.get_by_text(part, exact=True)).inner_text()
        assert found["verdict"] in row and f"{found['effect']:+.4f}" in row
    assert "category" in page.inner_text("#importance")
    assert page.locator("noscript p").is_visible()


def test_a_report_on_a_running_search_with_a_failed_trial(open_page, study_copy):
    folder = StudyFolder(study_copy)
    for made_at_the_end in (folder.final.path, folder.best, folder.linear_scores):
        remove(made_at_the_end)
    log = TrialLog(folder)
    for state in (TrialState.FAIL, TrialState.RUNNING):
        trial = copy.deepcopy(next(trial for trial in log.trials if trial.state == TrialState.PRUNED))
        trial.state, trial.values, trial.user_attrs["reason"] = state, None, "<b>out of memory</b>"
        trial.datetime_complete = trial.datetime_complete if state.is_finished() else None
        add(log, trial)
    report = autoctr.open_study(study_copy).report()
    log.close()
    assert assert_readable_everywhere(open_page, report) >= FIGURES
    page = open_page(java_script_enabled=False)
    page.goto(report.as_uri())
    assert "What leads so far?" in page.inner_text("#verdict") and "Not known yet." in page.inner_text("#verdict")
    assert page.inner_text("#failures") == f"Trial {helpers.N_SEARCHED}: <b>out of memory</b>"


def test_dashboard_shows_pruned_curves_the_note_and_the_figures(page, searched):
    page.goto(url := autoctr.open_study(searched.study).dashboard(0))
    page.wait_for_function(
        f"document.querySelector('#graph-intermediate-values')?.data?.length === {helpers.N_SEARCHED}"
    )
    assert page.locator("#graph-intermediate-values .trace").count() >= 20
    page.get_by_text("AUC by operation set").wait_for()
    winner = searched.summary["best_trial"]
    page.get_by_text(f"Best Trial (number={winner})").wait_for()
    assert "Read-only" in page.inner_text("#autoctr-notice")
    for chart, n_rows in [("#graph-hyperparameter-importances", MAX_IMPORTANCES), ("[id$=effects]", 9)]:
        expect(page.locator(f"{chart} .ytick")).to_have_count(n_rows, timeout=60_000)
    page.goto(f"{url}/trials?numbers={winner}")
    page.get_by_text("In the winner").wait_for()
    page.goto(f"{url}/note")
    page.get_by_text(f"Winner: {searched.summary['operations']}").wait_for()
    page.get_by_role("cell", name="bi_interaction").wait_for()
    pruned = autoctr.open_study(searched.study).trials.query("state == 'pruned'")["trial"].iloc[0]
    page.goto(f"{url}/trials?numbers={pruned}")
    page.get_by_text(re.compile(r"at check \d+ its AUC was 0\.\d{4}")).wait_for()
    page.goto(f"{url}/trials?numbers=0")
    page.get_by_text("latency_ms").wait_for()
    assert all(name in page.inner_text("body") for name in ("operations", "parameters", "logloss"))
    page.goto(url)
    page.wait_for_selector("#graph-intermediate-values .trace")


def test_many_trials(page, study_copy):
    log, rng = TrialLog(StudyFolder(study_copy)), random.Random(0)
    originals = list(log.trials)
    while len(log.trials) < 120:
        trial, shift = copy.deepcopy(rng.choice(originals)), rng.uniform(0, 0.02)
        trial.intermediate_values = {check: auc - shift for check, auc in enumerate(trials.curve(trial)[:2], 1)}
        trial.value, trial.user_attrs["origin"] = trial.value - shift, "sampled"
        trial.state = TrialState.PRUNED
        add(log, trial)
    study = autoctr.open_study(study_copy)
    page.goto(study.dashboard(0))  # while the writer is still at work
    page.wait_for_function("document.querySelector('#graph-intermediate-values')?.data?.length === 120")
    assert drawn_figures(page, study.report()) >= FIGURES | {"effects"}
    log.close()


def test_one_trial_with_fgcnn_a_gate_an_ablation_and_awkward_columns(open_page, cli):
    rows = helpers.clicks()
    rows = rows.assign(**{ALIKE[0]: rows["price"].map("{:.1f}".format), ALIKE[1]: rows["user_id"] % 7})
    rows.loc[5, ALIKE[0]] = None
    rows.rename(columns=dict(zip(rows, HOSTILE))).assign(click=rows["click"].map({0: "no", 1: "<b>"})).to_csv("a.csv")
    with Path("a.csv").open("a") as file:
        file.write("," * len(rows.columns) + "\n")
    space = helpers.yaml_file({"extends": "non", "architecture": {"fgcnn": {"enabled": True}}})
    done = helpers.run("search", "--dataset", "a.csv", "--space", space, "--trials", 1, "--time-budget", "2m")
    assert "\x1b" not in done.stdout + done.stderr + cli("inspect", "--dataset", "a.csv")
    assert "[bold]\\x1b[31mred" in done.stderr
    study = autoctr.open_study()
    removals = {"fgcnn": [0.70, 0.71], f"column {ALIKE[0]}": [0.6, 0.62]}
    Ablation(trial=0, whole=[0.72, 0.72], without=removals).write(StudyFolder(study.path).ablation)
    report = study.report()
    assert assert_readable_everywhere(open_page, report) == FIGURES | {"after"}

    page = open_page()
    page.goto(study.dashboard(0))
    page.wait_for_selector("#graph-intermediate-values .trace")
    page = open_page(java_script_enabled=False)
    page.goto(report.resolve().as_uri())
    assert page.inner_text("#evidence").count("untested") == done.stdout.count("  untested") == 3
    assert "FGCNN" in page.inner_text("#verdict") and "gate" in page.inner_text(".diagram")
    assert "-0.0150 ±\xa00.0635" in page.inner_text("#ablation")  # 12.71 standard errors of .005
    assert "a.csv has 1 rows with no value" in page.inner_text("#warnings")
    assert "categorical and numeric" in page.inner_text("#columns")
    for name in (*HOSTILE[:3], *ALIKE):
        assert name in page.inner_text("#columns") and name in page.inner_text("#importance")


def test_the_dashboards_best_trial_is_the_winner_and_an_earlier_one_loses_its_mark(study_copy):
    folder = StudyFolder(study_copy)
    results = Results(folder)
    before = {member.trial for member in results.lineup.networks}
    other = next(trial for trial in results.finalists[1:] if trial.number not in before)
    folder.final.finish(results.lineup.replace(networks=(trials.member(other),)))
    Results(folder).best().write(folder.best)
    dashboard_notes.write(Results(folder), None)

    connection = http.client.HTTPConnection(urlsplit(autoctr.open_study(study_copy).dashboard(0)).netloc)
    connection.request("GET", "/api/studies/1")
    shown = json.load(connection.getresponse())
    assert [trial["number"] for trial in shown["best_trials"]] == [other.number]
    assert [trial["number"] for trial in shown["trials"] if trial["note"]["body"]] == [other.number]


def test_faults_in_the_report_and_the_notes_are_told_and_leave_the_result(study_copy, monkeypatch, caplog, capsys):
    def full_disk(*_):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr("autoctr.reporting.diagnostics.examine", lambda *_: 1 / 0)
    monkeypatch.setattr("optuna_dashboard.save_note", full_disk)
    jobs.publish(study_copy, None, lambda _: None)
    assert "report could not be written (ZeroDivisionError" in caplog.text and "disk is full" in caplog.text
    output.search(autoctr.open_study(study_copy), finished=True, as_json=False)
    printed = capsys.readouterr().out
    assert "Winner: dnn" in printed and "Report:" not in printed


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
