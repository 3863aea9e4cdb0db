"""The decisions of a running search: what starts next, what is pruned, what is kept, and when it ends."""

import math
import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

import ray
from optuna.trial import TrialState

from autoctr.errors import UserError
from autoctr.files import remove, write_whole
from autoctr.searching.proposer import Proposer
from autoctr.searching.pruner import RUNGS, ClimbAwarePruner
from autoctr.searching.request import OnEvent, Progress
from autoctr.searching.worker import Job, Report
from autoctr.study import trials, winner
from autoctr.study.folder import Clock, StudyFolder
from autoctr.study.results import Results

MAX_ATTEMPTS = 5  # without a new checkpoint. A lost worker counts as three.
MAX_FAILURES_IN_A_ROW = 5
MAX_BUDGET_SHARE = 1 / 3  # for a trial that isn't leading
GRACE_SECONDS = 120  # past the deadline, for the running trials to validate and report


@dataclass(frozen=True)
class Budget:
    trials: int | None
    seconds: float | None
    started: float  # on time.monotonic

    @property
    def seconds_left(self) -> float:
        return math.inf if self.seconds is None else self.started + self.seconds - time.monotonic()


class SearchPlanner:
    def __init__(
        self,
        folder: StudyFolder,
        log: trials.TrialLog,
        proposer: Proposer,
        budget: Budget,
        n_threads: int,
        interrupted: Callable[[], bool],
        on_event: OnEvent,
    ) -> None:
        self._folder, self._log, self._proposer, self._budget = folder, log, proposer, budget
        self._n_threads, self._interrupted, self._on_event = n_threads, interrupted, on_event
        self._pruner, self._running = ClimbAwarePruner(), dict[int, float]()  # seconds so far
        self._clock_zero = budget.started + folder.clock.unfinished - folder.clock.total
        self._shown_at = self._clocked_at = 0.0
        self._n_failures, self._winner = 0, -1
        for trial in log.trials:
            if trial.state == TrialState.RUNNING:  # its process was killed
                self._retry(trial.number, 0, "the search was killed each time that it ran")
        self._crown()

    def next_job(self) -> Job | None:
        known, left = self._log.trials, self._budget.seconds_left
        durations = [trial.user_attrs["seconds"] for trial in known if "seconds" in trial.user_attrs]
        if left <= min(statistics.median(durations or [0]) / 2, (self._budget.seconds or 0) / 10) and durations:
            return None
        if waiting := [trial for trial in known if trial.state == TrialState.WAITING]:
            number = waiting[0].number
            self._log.note(number, attempts=trials.record(waiting[0])["attempts"] + 1)
            self._log.save(number, TrialState.RUNNING)
        elif len(known) < (self._budget.trials or math.inf):
            number = self._log.add(self._proposer.propose(self._log.study, self._n_threads))
        else:
            return None
        checkpoint, kept = self._folder.read_checkpoint(number), winner.finalists(known)
        self._running[number] = trials.record(self._log[number]).get("checkpoint_seconds", 0)
        return Job(
            number,
            trials.record(self._log[number])["member"],
            RUNGS,
            max(left, 1),
            send_weights_above=kept[-1].values[0] if len(kept) == winner.N_FINALISTS else 0,
            checkpoint=None if checkpoint is None else ray.put(checkpoint),
        )

    def on_report(self, job: Job, report: Report) -> bool:
        number = job.number
        self._running[number] += report.seconds
        self._log.note(number, report.curve)
        if report.failure:
            self._finish(number, TrialState.FAIL, reason=report.failure)
        elif report.auc is not None:
            self._complete(number, report)
        elif reason := self._reason_to_prune(number, report.curve):
            self._finish(number, TrialState.PRUNED, max(report.curve), reason)
        else:
            if report.checkpoint:
                write_whole(self._folder.checkpoint(number), report.checkpoint)
                self._log.note(number, attempts=1, checkpoint_seconds=self._running[number])
            if self._running[number] > 2:  # a shorter trial is written when it ends
                self._log.save(number)
        return number not in self._running

    def on_failure(self, job: Job, reason: str, may_pass: bool) -> None:
        self._retry(job.number, 2 if may_pass else MAX_ATTEMPTS, reason)

    def should_stop(self) -> bool:
        if time.monotonic() > self._shown_at + 0.5:
            self._show()
        if time.monotonic() > self._clocked_at + 2:
            self._save_clock(finished=False)
        return self._interrupted() or self._budget.seconds_left < -GRACE_SECONDS

    def close(self, finished: bool) -> None:
        """Running trials wait for the next run, and this attempt is not held against them."""
        for number in self._running:
            self._log.note(number, attempts=trials.record(self._log[number])["attempts"] - 1)
            self._log.save(number, TrialState.WAITING)
        self._save_clock(finished)

    def _reason_to_prune(self, number: int, curve: list[float]) -> str | None:
        trial = self._log[number]
        if len(trial.intermediate_values) > len(curve):
            return None  # it is repeating what it did before an interruption
        if self._pruner.prune(self._log.study, trial):
            return "behind the other trials, and not climbing fast enough"
        if self._running[number] > MAX_BUDGET_SHARE * (self._budget.seconds or math.inf):
            kept = winner.finalists(self._log.trials)
            if len(kept) >= 3 and max(curve) < kept[2].values[0]:
                return "behind after a third of the time budget"
        return None

    def _complete(self, number: int, report: Report) -> None:
        if report.out_of_time and report.weights is None:
            return self._finish(number, TrialState.PRUNED, report.auc, "the time budget ran out")
        if report.weights is not None and report.logits is not None:
            self._folder.keep(number, report.weights, report.logits)
        member = trials.record(self._log[number])["member"] | {"n_steps": report.n_steps, "n_threads": self._n_threads}
        self._log.note(number, shown={"logloss": report.logloss}, member=member)
        self._finish(number, TrialState.COMPLETE, report.auc, "the time budget ran out" if report.out_of_time else None)
        return self._crown() if report.weights is not None else None

    def _retry(self, number: int, penalty: int, reason: str) -> None:
        attempts = trials.record(self._log[number])["attempts"] + penalty
        if attempts >= MAX_ATTEMPTS:
            return self._finish(number, TrialState.FAIL, reason=reason)
        self._running.pop(number, None)
        self._log.note(number, attempts=attempts)
        return self._log.save(number, TrialState.WAITING)

    def _finish(self, number: int, state: TrialState, auc: float | None = None, reason: str | None = None) -> None:
        shown = {"seconds": round(self._running.pop(number, 0), 3)} | ({"reason": reason} if reason else {})
        self._log.note(number, shown=shown, finished_at=time.monotonic() - self._clock_zero)
        self._log.save(number, state, auc)
        remove(self._folder.checkpoint(number))
        outcome = (
            f"failed: {reason}" if auc is None else f"{'pruned at' if state == TrialState.PRUNED else 'AUC'} {auc:.4f}"
        )
        self._show(f"trial {number} ({self._log[number].user_attrs['operations']}) {outcome}")
        self._n_failures = self._n_failures + 1 if state == TrialState.FAIL else 0
        if self._n_failures >= MAX_FAILURES_IN_A_ROW * (2 if self._winner >= 0 else 1):
            raise UserError(f"Stopped, as {self._n_failures} trials in a row failed. The last: {reason}")

    def _crown(self) -> None:
        """Keep best.yaml current, then drop the weights that neither the winner nor an ensemble can need."""
        results = Results(self._folder, self._log.trials)
        if results.finalists and results.winner.number != self._winner:
            results.best().write(self._folder.best)
            self._winner = results.winner.number
        self._folder.drop_weights_except([trial.number for trial in results.finalists])

    def _save_clock(self, finished: bool) -> None:
        self._clocked_at = now = time.monotonic()
        self._folder.clock = Clock(
            total=now - self._clock_zero, unfinished=0 if finished else now - self._budget.started
        )

    def _show(self, finished: str | None = None) -> None:
        self._shown_at, known = time.monotonic(), self._log.trials
        running = [
            f"trial {t.number} ({t.user_attrs['operations']})"
            + (f" at {trials.best_auc(t):.4f}" * bool(trials.curve(t)))
            for t in map(self._log.__getitem__, self._running)
        ]
        best = next((f"{t.value:.4f} (trial {t.number})" for t in winner.finalists(known)), None)
        left = None if self._budget.seconds is None else max(self._budget.seconds_left, 0)
        counts = Counter(trial.state.name.lower() for trial in known)
        self._on_event(Progress(counts, running, best, self._budget.trials, left, finished))
