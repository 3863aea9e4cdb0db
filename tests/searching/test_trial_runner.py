"""A trial's life in the study, with made-up updates in place of workers."""

import time
from contextlib import closing
from pathlib import Path

import pytest
from optuna.trial import TrialState

import autoctr
from autoctr.data.log import DataRequest
from autoctr.searching.budget import Budget
from autoctr.searching.jobs import Failure, JobUpdate
from autoctr.searching.limits import Assessor, Limits
from autoctr.searching.prepare import prepare
from autoctr.searching.request import SearchRequest
from autoctr.searching.screening import Proposal
from autoctr.searching.space import Space
from autoctr.searching.trial_runner import MAX_FAILURES_IN_A_ROW, TrialRunner
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.record import Purpose
from autoctr.study.trial_log import TrialLog
from tests import helpers

FOLDER = Path("study")


@pytest.fixture
def start():
    """Starts one more trial, and returns its runner and its number."""
    folder = StudyFolder(FOLDER)
    space = prepare(folder, SearchRequest(DataRequest(helpers.clicks())), Space.load("quick"), lambda _: None)
    assessor = Assessor(space, folder.encoded_log.dataset(), Limits())
    proposal = Proposal(assessor.nearest({}), Purpose(origin="pair", baseline="first", part="lr", family=0))
    with closing(TrialLog(folder)) as log:
        runner = TrialRunner(folder, log, assessor, Budget(None, 60, time.monotonic()), 1, lambda _: None)
        yield lambda: (runner, runner.start(proposal, seconds_left=60).number)


def test_the_search_stops_when_every_trial_fails(start):
    diverged = JobUpdate(result=Failure("it diverged"))
    for _ in range(MAX_FAILURES_IN_A_ROW - 1):
        runner, number = start()
        assert runner.on_update(number, diverged)
    runner, number = start()
    with pytest.raises(autoctr.UserError, match=r"5 trials in a row failed.*diverged"):
        runner.on_update(number, diverged)


def test_a_trial_that_loses_its_worker_keeps_its_record_and_gets_one_more_try(start):
    runner, number = start()
    lost = JobUpdate(curve=[0.6], result=Failure("the worker process died", may_pass=True))
    runner.on_update(number, lost)
    (stored,) = trials.read(StudyFolder(FOLDER))
    assert (stored.state, trials.curve(stored)) == (TrialState.WAITING, [0.6])
    assert trials.purpose(stored) == Purpose(origin="pair", baseline="first", part="lr", family=0)

    assert runner.resume_waiting(seconds_left=60).member == trials.record(stored).member
    runner.on_update(number, lost)
    (stored,) = trials.read(StudyFolder(FOLDER))
    assert (stored.state, trials.reason(stored)) == (TrialState.FAIL, "the worker process died")
