"""The course of a search: trials, then folds where the data is small, then the winner's own training."""

import statistics
import time
from collections.abc import Callable

from optuna.trial import TrialState

from autoctr.searching import progress
from autoctr.searching.agenda import Agenda, has_levelled_off
from autoctr.searching.budget import Budget
from autoctr.searching.final_stage import FinalStage
from autoctr.searching.folds_stage import FoldsStage
from autoctr.searching.jobs import FoldsJob, Job, JobUpdate, RefitJob, TrialJob
from autoctr.searching.limits import Assessor
from autoctr.searching.lineup import LineupChooser
from autoctr.searching.request import OnEvent
from autoctr.searching.sampler import LeaderSampler
from autoctr.searching.screening import Proposal
from autoctr.searching.trial_runner import TrialRunner
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import keep_best_current
from autoctr.study.standing import Standing, numbers
from autoctr.study.trial_log import TrialLog

MAX_REFIT_SHARE = 0.25  # of a time budget
MAX_OVERRUN_SHARE = 0.05  # so that the winner loses no network to a rough estimate of their time
CLOSING_SECONDS_PER_COLUMN = 0.015  # what a column adds to scoring the winner and writing the report
MAX_CLOSING_SHARE = 0.1  # of a time budget, for those two
LAST_START_SHARE = 0.1  # with this much of the budget left, a trial starts however long the others took
GRACE_SECONDS = 120  # past the deadline, for the running jobs to end
COST_ERROR = 2  # an estimated cost may be too low by this factor
MIN_TRIAL_SECONDS = 1  # for the one trial that every search has
SHOW_SECONDS = 0.5  # between two updates of the screen
SAVE_SECONDS = 3  # between two updates of best.yaml


class SearchPlanner:
    def __init__(
        self,
        folder: StudyFolder,
        trial_log: TrialLog,
        assessor: Assessor,
        budget: Budget,
        n_workers: int,
        n_threads: int,
        interrupted: Callable[[], bool],
        on_event: OnEvent,
    ) -> None:
        self._folder = folder
        self._trial_log = trial_log
        self._budget = budget
        self._interrupted = interrupted
        self._on_event = on_event
        self._agenda = Agenda(assessor, folder.manifest.data.seed, budget, n_workers)
        self._trials = TrialRunner(folder, trial_log, assessor, budget, n_threads, self._on_trial_finished)
        self._folds = FoldsStage(folder, budget.trials)
        self._chooser = LineupChooser(folder, assessor.limits, budget.trials, n_workers)
        self._final = FinalStage(folder.final, self._chooser)
        for_columns = CLOSING_SECONDS_PER_COLUMN * len(assessor.catalog.column_names)
        self._closing_seconds = min(for_columns, MAX_CLOSING_SHARE * budget.seconds)
        self._shown_at = self._saved_at = 0.0
        self._saved_finalists: list[int] = []
        self._trials.requeue_killed()

    def next_job(self) -> Job | None:
        if self._final.lineup is not None:
            return self._final.next_job()

        standing = Standing(self._trial_log.trials)
        refit_seconds = self._chooser.seconds_wanted(standing, MAX_REFIT_SHARE * self._budget.seconds)
        seconds_left = self._budget.seconds_left - self._closing_seconds
        job = self._next_search_job(standing, seconds_left - refit_seconds)
        if job or self._is_searching or not standing.ranked:
            return job

        self._final.begin(standing, self._folds.scores, seconds_left + MAX_OVERRUN_SHARE * self._budget.seconds)
        return self._final.next_job()

    def on_update(self, job: Job, update: JobUpdate) -> bool:
        if isinstance(job, RefitJob):
            return self._final.on_update(job.number, update)
        if isinstance(job, FoldsJob):
            return self._folds.on_update(job.number, update)
        return self._trials.on_update(job.number, update)

    def should_stop(self) -> bool:
        if time.monotonic() > self._shown_at + SHOW_SECONDS:
            self._show()
        if time.monotonic() > self._saved_at + SAVE_SECONDS:
            self._save(finished=False)
        is_overdue = self._is_searching and self._budget.seconds_left < -GRACE_SECONDS
        return self._interrupted() or is_overdue

    def close(self, finished: bool) -> None:
        self._trials.close()
        self._saved_finalists = []
        self._save(finished)

    @property
    def _is_searching(self) -> bool:
        return bool(self._trials.running or self._folds.running)

    def _next_search_job(self, standing: Standing, seconds_left: float) -> Job | None:
        if not self._has_time_for_a_trial(standing, seconds_left):
            return None
        seconds_left = max(seconds_left, MIN_TRIAL_SECONDS)
        if job := self._trials.resume_waiting(seconds_left):
            return job
        if not self._budget.allows_trial(len(standing.trials)):
            return None if self._trials.running else self._folds.next_job(standing, seconds_left)
        if job := self._start(self._agenda.next_required(standing), standing, seconds_left):
            return job

        # Further pairs take turns with the sampler. Once it gains no more, they and the folds go first.
        is_tuned = self._budget.is_timed and has_levelled_off(standing)  # else the folds wait for the last trial
        is_turn_of_pairs = is_tuned or len(standing.trials) % 2 == 1
        follow_up = self._agenda.next_follow_up(standing) if is_turn_of_pairs else None
        if job := self._start(follow_up, standing, seconds_left):
            return job
        if is_tuned and (comparison := self._folds.next_job(standing, seconds_left)):
            return comparison
        sampler = self._trial_log.study.sampler
        assert isinstance(sampler, LeaderSampler)
        return self._trials.start_sampled(sampler, seconds_left)

    def _start(self, proposal: Proposal | None, standing: Standing, seconds_left: float) -> TrialJob | None:
        """Not one that would end far too late. On hundreds of fields, attention takes a minute for a single check."""
        if proposal is None:
            return None
        shortest = shortest_seconds(proposal.candidate.cost, standing)
        if shortest > seconds_left + MAX_OVERRUN_SHARE * self._budget.seconds:
            return None
        return self._trials.start(proposal, seconds_left)

    def _has_time_for_a_trial(self, standing: Standing, seconds_left: float) -> bool:
        """A search has at least one, and starts none that would end before it is half done."""
        durations = [trials.seconds(trial) for trial in standing.trials if trial.state.is_finished()]
        if not durations:
            return seconds_left > 0 or not self._trials.running
        return seconds_left > min(statistics.median(durations) / 2, LAST_START_SHARE * self._budget.seconds)

    def _on_trial_finished(self, number: int) -> None:
        trial = self._trial_log[number]
        self._show(progress.describe_finished(trial))
        if trial.state == TrialState.COMPLETE and not self._saved_finalists:
            self._save(finished=False)

    def _save(self, finished: bool) -> None:
        self._saved_at = time.monotonic()
        self._folder.time_spent = self._budget.time_spent(finished)
        finalists = numbers(Standing(self._trial_log.trials).finalists)
        if finalists != self._saved_finalists:
            keep_best_current(self._folder, self._trial_log.trials)
            self._saved_finalists = finalists

    def _show(self, finished: str | None = None) -> None:
        self._shown_at = time.monotonic()
        running = [progress.describe_running(self._trial_log[number]) for number in self._trials.running]
        running += [f"trial {number} over folds" for number in self._folds.running]
        if lineup := self._final.lineup:
            running += [f"the winner's network {place + 1} of {len(lineup.networks)}" for place in self._final.running]
        self._on_event(progress.of(self._trial_log.trials, running, self._budget, finished))


def shortest_seconds(cost: float, standing: Standing) -> float:
    """For one step and one check, which no deadline can cut short, going by the trials so far."""
    records = [record for record in map(trials.record, standing.trials) if record.is_timed]
    paces = [(record.seconds_per_step + record.seconds_per_check) / record.cost for record in records]
    return COST_ERROR * cost * statistics.median(paces) if paces else 0
