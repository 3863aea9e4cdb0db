"""A trial's life in the study: ask, report, prune or tell, and try again after a fault."""

import math
from collections.abc import Callable

import optuna
import ray
from optuna.trial import TrialState

from autoctr.errors import UserError
from autoctr.files import remove, write_whole
from autoctr.searching import pruner, seeds
from autoctr.searching.budget import Budget
from autoctr.searching.jobs import Failure, JobUpdate, TrialJob, TrialResult
from autoctr.searching.keys import parameter_name
from autoctr.searching.limits import Assessor
from autoctr.searching.sampler import LeaderSampler
from autoctr.searching.screening import Proposal
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.record import SAMPLED, Cut, Purpose, Record, Shown
from autoctr.study.standing import N_FINALISTS, Standing
from autoctr.study.trial_log import TrialLog

MAX_ATTEMPTS = 5  # without a new checkpoint
LOST_WORKER_PENALTY = 2  # further attempts, so that a design which kills its worker gets only one more
MAX_FAILURES_IN_A_ROW = 5  # after which the set-up is likelier at fault than the designs
MAX_FAILURES_WITH_WINNER = 10  # a completed trial shows that the set-up works
MIN_SECONDS_TO_SAVE = 2  # a shorter trial is written only when it ends
CUT_REASONS: dict[Cut | None, str] = {
    "deadline": "the time budget ran out",
    "share": "its share of the time ran out",
    "epochs": "screened on fewer epochs than it can use",
}


class TrialRunner:
    def __init__(
        self,
        folder: StudyFolder,
        trial_log: TrialLog,
        assessor: Assessor,
        budget: Budget,
        n_threads: int,
        on_finished: Callable[[int], None],
    ) -> None:
        self._folder = folder
        self._trial_log = trial_log
        self._budget = budget
        self._assessor = assessor
        self._space = assessor.space
        self._n_threads = n_threads
        self._on_finished = on_finished
        self._live: dict[int, optuna.Trial] = {}
        self._seconds: dict[int, float] = {}
        self._has_own_time_limit: set[int] = set()
        self._n_failures = 0

    @property
    def running(self) -> list[int]:
        return list(self._live)

    def requeue_killed(self) -> None:
        for trial in self._trial_log.trials:
            if trial.state == TrialState.RUNNING:
                self._retry(trial.number, 0, Failure("the search was killed each time that it ran"))

    def resume_waiting(self, seconds_left: float) -> TrialJob | None:
        for trial in self._trial_log.trials:
            if trial.state == TrialState.WAITING:
                self._add_attempts(trial.number, 1)
                return self._job(self._trial_log.resume(trial.number), seconds_left)
        return None

    def start(self, proposal: Proposal, seconds_left: float) -> TrialJob:
        parameters = {parameter_name(key): value for key, value in proposal.candidate.values.items()}
        self._trial_log.study.enqueue_trial(parameters)
        return self._start(self._trial_log.study.ask(), proposal, seconds_left)

    def start_sampled(self, sampler: LeaderSampler, seconds_left: float) -> TrialJob:
        trial = self._trial_log.study.ask()
        candidate, parent = sampler.sample(self._trial_log.study, self._trial_log[trial.number])
        purpose = Purpose(origin=SAMPLED, family=trials.family(parent) if parent else None)
        return self._start(trial, Proposal(candidate, purpose), seconds_left)

    def on_update(self, number: int, update: JobUpdate) -> bool:
        """Whether the trial has left its worker."""
        self._seconds[number] += update.seconds
        n_known = len(self._trial_log[number].intermediate_values)
        for check, auc in enumerate(update.curve[n_known:], n_known + 1):
            self._live[number].report(auc, check)
        has_caught_up = len(update.curve) >= n_known  # a resumed trial repeats the checks since its checkpoint
        if update.checkpoint:
            self._keep_checkpoint(number, update.checkpoint)

        if isinstance(update.result, Failure):
            self._retry(number, LOST_WORKER_PENALTY if update.result.may_pass else MAX_ATTEMPTS, update.result)
        elif isinstance(update.result, TrialResult):
            self._complete(number, update.result)
        elif has_caught_up and self._may_be_pruned(number) and self._live[number].should_prune():
            reason = pruner.reason(self._trial_log.study, self._trial_log[number])
            self._finish(number, TrialState.PRUNED, reason=reason)
        elif self._seconds[number] > MIN_SECONDS_TO_SAVE:
            self._trial_log.save(number)
        return number not in self._live

    def close(self) -> None:
        """Running trials wait for the next run, and this attempt is not held against them."""
        for number in self._live:
            self._add_attempts(number, -1)
            self._trial_log.requeue(number)

    def _start(self, trial: optuna.Trial, proposal: Proposal, seconds_left: float) -> TrialJob:
        candidate = proposal.candidate
        design = self._space.design(self._space.suggested_by(trial))
        has_fewer_epochs = proposal.max_epochs is not None and proposal.max_epochs < design.recipe.max_epochs
        if has_fewer_epochs:
            design = design.replace(recipe=design.recipe.replace(max_epochs=proposal.max_epochs))
        seed = proposal.seed
        if seed is None:
            seed = seeds.derived(self._folder.manifest.data.seed, trial.number)

        member = design.content() | {"seed": seed, "n_threads": self._n_threads}
        record = Record(**dict(proposal.purpose), member=member, cost=candidate.cost, has_fewer_epochs=has_fewer_epochs)
        self._trial_log.set_record(trial.number, record)
        shown = Shown(
            operations=design.architecture.summary(),
            origin=record.origin,
            parameters=candidate.n_parameters,
            latency_ms=self._assessor.latency_ms(candidate),
        )
        self._trial_log.show(trial.number, shown)

        if proposal.max_seconds < seconds_left:
            self._has_own_time_limit.add(trial.number)
        return self._job(trial, min(proposal.max_seconds, seconds_left))

    def _job(self, trial: optuna.Trial, max_seconds: float) -> TrialJob:
        number = trial.number
        record = self._trial_log.record(number)
        self._trial_log.save(number)
        self._live[number] = trial
        self._seconds[number] = record.checkpoint_seconds

        checkpoint = self._folder.read_checkpoint(number)
        if checkpoint is None and record.continues is not None:
            checkpoint = self._folder.read_checkpoint(record.continues)
        finalists = Standing(self._trial_log.trials).finalists
        return TrialJob(
            number,
            record.member,
            pauses=pruner.RUNGS if self._may_be_pruned(number) else (),
            max_seconds=max_seconds,
            send_weights_above=trials.auc(finalists[-1]) if len(finalists) == N_FINALISTS else -math.inf,
            checkpoint=None if checkpoint is None else ray.put(checkpoint),
        )

    def _may_be_pruned(self, number: int) -> bool:
        """Starters and pairs run to their end, however slowly they start."""
        return self._trial_log.record(number).is_sampled

    def _keep_checkpoint(self, number: int, checkpoint: bytes) -> None:
        """A trial that gets this far has all its attempts again."""
        write_whole(self._folder.checkpoint(number), checkpoint)
        record = self._trial_log.record(number)
        self._trial_log.set_record(number, record.replace(attempts=1, checkpoint_seconds=self._seconds[number]))

    def _complete(self, number: int, result: TrialResult) -> None:
        self._folder.keep(number, result.weights, result.logits)
        before = self._trial_log.record(number)
        record = before.replace(
            member=before.member | {"n_steps": result.n_steps, "n_threads": self._n_threads},
            influence=result.compared.influence,
            seconds_per_step=result.seconds_per_step,
            seconds_per_check=result.seconds_per_check,
            rows_seen=result.rows_seen if before.continues is None else 0,  # or its seconds would not cover its rows
            cut_by=self._what_cut_it(number, result),
        )
        self._trial_log.set_record(number, record)
        self._trial_log.show(number, Shown(logloss=result.logloss))
        self._finish(number, TrialState.COMPLETE, result.compared.auc, CUT_REASONS.get(record.cut_by))

    def _what_cut_it(self, number: int, result: TrialResult) -> Cut | None:
        if result.is_out_of_time:
            return "share" if number in self._has_own_time_limit else "deadline"
        if self._trial_log.record(number).has_fewer_epochs and not result.has_converged:
            return "epochs"
        return None

    def _retry(self, number: int, penalty: int, failure: Failure) -> None:
        if self._trial_log.record(number).attempts + penalty >= MAX_ATTEMPTS:
            if failure.traceback:
                self._trial_log.show(number, Shown(traceback=failure.traceback))
            self._finish(number, TrialState.FAIL, reason=failure.reason)
            return
        self._live.pop(number, None)
        self._add_attempts(number, penalty)
        self._trial_log.requeue(number)

    def _add_attempts(self, number: int, n_attempts: int) -> None:
        record = self._trial_log.record(number)
        self._trial_log.set_record(number, record.replace(attempts=record.attempts + n_attempts))

    def _finish(self, number: int, state: TrialState, auc: float | None = None, reason: str | None = None) -> None:
        self._live.pop(number, None)
        self._trial_log.show(number, Shown(seconds=round(self._seconds.pop(number, 0), 3)))
        if reason:
            self._trial_log.show(number, Shown(reason=reason))
        record = self._trial_log.record(number)
        self._trial_log.set_record(number, record.replace(finished_at=self._budget.study_seconds))
        self._trial_log.tell(number, state, auc)

        self._drop_checkpoints(number)
        self._on_finished(number)
        if state == TrialState.FAIL:
            self._count_failure(reason)
        else:
            self._n_failures = 0

    def _count_failure(self, reason: str | None) -> None:
        self._n_failures += 1
        has_winner = any(trial.state == TrialState.COMPLETE for trial in self._trial_log.trials)
        if self._n_failures >= (MAX_FAILURES_WITH_WINNER if has_winner else MAX_FAILURES_IN_A_ROW):
            raise UserError(f"Stopped, as {self._n_failures} trials in a row failed. The last: {reason}")

    def _drop_checkpoints(self, number: int) -> None:
        """A trial that the deadline cut short keeps its checkpoint, for the trial that will finish it."""
        record = self._trial_log.record(number)
        own = self._folder.checkpoint(number)
        if record.continues is not None:
            inherited = self._folder.checkpoint(record.continues)
            if inherited.exists() and not own.exists():
                inherited.replace(own)
            remove(inherited)
        if record.cut_by != "deadline":
            remove(own)
