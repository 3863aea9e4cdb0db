"""The winner's choice and training, on a copy of a finished study and with made-up reports in place of workers."""

import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import autoctr
from autoctr.searching.agenda import Agenda
from autoctr.searching.budget import Budget
from autoctr.searching.final_stage import FinalStage
from autoctr.searching.folds_stage import FoldsStage
from autoctr.searching.jobs import Failure, JobUpdate, RefitResult
from autoctr.searching.limits import Assessor, Limits
from autoctr.searching.lineup import MAX_NETWORKS, LineupChooser
from autoctr.searching.planner import SearchPlanner
from autoctr.searching.sampler import LeaderSampler
from autoctr.searching.screening import Proposal
from autoctr.searching.space import Space
from autoctr.serving import latency
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.record import Purpose
from autoctr.study.restoring import restore_lost_weights
from autoctr.study.standing import Standing
from autoctr.study.trial_log import TrialLog
from tests import helpers


@pytest.fixture
def folder(searched, study_copy):
    return StudyFolder(study_copy)


@pytest.fixture
def standing(folder):
    return Standing(trials.read(folder))


def forget_the_winner(folder):
    for file in [*folder.final.path.glob("network-*"), folder.final.path / "finished.yaml"]:
        file.unlink()


def chooser(folder, **limits):
    return LineupChooser(folder, Limits(**limits), max_trials=None, n_workers=2)


def test_without_time_for_refits_the_winner_blends_finalists_as_they_are(folder, standing):
    forget_the_winner(folder)
    members = chooser(folder).choose(standing, {}, seconds=0)
    assert {member.trial for member in members} <= {trial.number for trial in standing.eligible_finalists}
    assert not any(member.refit for member in members) and sum(m.share for m in members) == pytest.approx(1)


@pytest.mark.parametrize(("seconds_used", "refits"), [(10_010, True), (10_600, False)])
def test_refits_may_end_only_a_little_past_the_budget(folder, seconds_used, refits):
    forget_the_winner(folder)
    budget = Budget(trials=None, seconds=10_000, started=time.monotonic() - seconds_used)
    assessor = Assessor(Space.load("default"), folder.encoded_log.dataset(), Limits())
    with closing(TrialLog(folder)) as log:
        planner = SearchPlanner(folder, log, assessor, budget, 2, 1, lambda: False, lambda _: None)
        assert (planner.next_job() is not None) == refits
    assert (folder.final.finished is None) == refits


@pytest.mark.parametrize(("cost", "starts"), [(1e-6, True), (1.0, False)])
def test_a_pair_whose_first_check_would_end_far_too_late_is_passed_over(folder, cost, starts, monkeypatch):
    assessor = Assessor(Space.load("default"), folder.encoded_log.dataset(), Limits())
    candidate = replace(assessor.nearest({}), cost=cost)
    monkeypatch.setattr(Agenda, "next_required", lambda *_: Proposal(candidate, Purpose(origin="proposed")))
    with closing(TrialLog(folder, sampler=LeaderSampler(assessor, 0))) as log:
        budget = Budget(trials=None, seconds=100, started=time.monotonic())
        job = SearchPlanner(folder, log, assessor, budget, 2, 1, lambda: False, lambda _: None).next_job()
        assert job and (trials.record(log.trials[-1]).origin == "proposed") == starts


def test_a_short_extension_keeps_the_earlier_winner(folder, standing):
    for file in folder.final.path.glob("network-*"):  # so that none of its picks is ready at once
        file.unlink()
    assert tuple(chooser(folder).choose(standing, {}, seconds=0)) == folder.final.finished.networks


def test_the_latency_limit_holds_for_all_networks_together(folder, standing, monkeypatch):
    forget_the_winner(folder)
    monkeypatch.setattr(latency, "milliseconds", lambda designs, _: 2 + len(designs))
    unlimited = chooser(folder).choose(standing, {}, seconds=1e9)
    assert len({member.refit.seed for member in unlimited}) == MAX_NETWORKS
    assert len(chooser(folder, max_latency=5.5).choose(standing, {}, seconds=1e9)) == 3


def test_the_stage_goes_on_after_an_interruption_a_lost_worker_and_a_failure(folder, standing):
    forget_the_winner(folder)
    first = FinalStage(folder.final, chooser(folder))
    first.begin(standing, {}, 1e9)
    first.on_update(first.next_job().number, JobUpdate(result=RefitResult(b"kept")))
    assert folder.final.finished is None

    resumed, places = FinalStage(folder.final, chooser(folder)), []
    resumed.begin(standing, {}, 0)
    faults = [Failure("lost", may_pass=True), Failure("diverged")]
    while job := resumed.next_job():
        places.append(job.number)
        resumed.on_update(job.number, JobUpdate(result=faults.pop(0) if faults else RefitResult(b"new")))
    assert places == [*range(1, MAX_NETWORKS), 1]
    networks = folder.final.finished.networks
    assert [member.share for member in networks] == [1 / (MAX_NETWORKS - 1)] * (MAX_NETWORKS - 1)
    assert folder.final.read_weights(networks[0]) == b"kept"


def test_a_damaged_refit_is_named_and_trained_again(folder):
    file = folder.final.weights(folder.final.finished.networks[0])
    whole = file.read_bytes()
    file.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    with pytest.raises(autoctr.UserError, match=r"network-.* is damaged"):
        autoctr.open_study(folder.path).export("model")
    restore_lost_weights(folder, lambda _: None)
    assert file.read_bytes() == whole


def test_folds_are_run_on_shuffled_rows_only_and_only_with_time(folder, standing):
    for file in folder.final.path.glob("folds-*"):
        file.write_bytes(b"damaged")
    assert FoldsStage(folder, None).next_job(standing, seconds_left=0) is None
    assert FoldsStage(folder, None).next_job(standing, seconds_left=1e9).number == standing.eligible[0].number
    folder.manifest.replace(reading=folder.manifest.reading.replace(time="shown_at")).write(folder.path / "study.yaml")
    assert FoldsStage(StudyFolder(folder.path), None).next_job(standing, seconds_left=1e9) is None


def test_a_refitted_config_trains_on_other_rows_for_as_many_epochs():
    config = helpers.ROOT / "tests/fixtures/format-2/model/config.yaml"
    rows = Path(config.parents[1] / "clicks.csv").read_text().splitlines()
    Path("fewer.csv").write_text("\n".join(rows[:451]))
    new = autoctr.train(config, "fewer.csv", "model", quiet=True).config
    (member,), sizes = new.networks, new.data.rows
    assert member.refit.n_steps == pytest.approx(member.n_steps * (1 + sizes["valid"] / sizes["train"]), abs=1)


def test_a_refit_that_falls_short_is_left_out(searched, caplog):
    best = autoctr.open_study(searched.study).winner
    whole = best.networks[0].replace(share=0.5)
    stunted = whole.replace(refit=whole.refit.replace(n_steps=1))
    found = []
    for networks in ((stunted, whole), (stunted,)):
        best.replace(networks=networks).write(Path("config.yaml"))
        found.append(autoctr.train("config.yaml", searched.data, "model", test=searched.test, quiet=True).config)
    assert [(member.refit, member.share) for member in found[0].networks] == [(whole.refit, 1)]
    assert not found[1].is_refit and "fell short" in caplog.text
    assert all(config.scores["test"].auc > 0.75 for config in found)


def test_the_text_of_a_report_leaves_out_its_weights():
    """Tune formats every result, even with its logging off."""
    assert len(str({"report": JobUpdate(checkpoint=bytes(10_000), result=RefitResult(bytes(10_000)))})) < 200
