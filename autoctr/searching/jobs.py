"""The kinds of work that a worker does. Each is a generator that yields an update whenever the driver should hear."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import ray

from autoctr.data.cross_validation import N_FOLDS
from autoctr.metrics import Evaluator, PairableAuc
from autoctr.serving.frozen import Member
from autoctr.training.calibration import calibrated
from autoctr.training.feed import DeviceData
from autoctr.training.refit_check import falls_short
from autoctr.training.trainer import Trainer
from autoctr.training.validation import compared_evaluator

REPORT_SECONDS = 2  # Tune can stop a worker only between updates, so this is how long Ctrl-C takes
CHECKPOINT_SECONDS = 120  # the most work that a kill costs, beside the time to the next check


class WorkerData(Protocol):
    """The data on a worker's device."""

    @property
    def trial(self) -> DeviceData: ...
    @property
    def refit(self) -> DeviceData: ...
    @property
    def folds_of_rows(self) -> np.ndarray: ...
    def fold(self, index: int) -> DeviceData: ...


@dataclass(frozen=True)
class TrialResult:
    compared: PairableAuc  # on the rows of the checks, as is the log loss
    logloss: float
    n_steps: int  # to the best check
    rows_seen: int
    seconds_per_step: float
    seconds_per_check: float
    is_out_of_time: bool
    has_converged: bool
    logits: np.ndarray  # of all validation rows
    weights: bytes | None


@dataclass(frozen=True)
class FoldsResult:
    logits: np.ndarray
    n_epochs: float


@dataclass(frozen=True)
class RefitResult:
    weights: bytes


@dataclass(frozen=True)
class Failure:
    reason: str
    traceback: str | None = None
    may_pass: bool = False  # the worker was lost, which need not be the job's fault


@dataclass(repr=False)  # Tune formats each result for a debug line, which for a large table takes minutes and 10 GB
class JobUpdate:
    curve: list[float] = field(default_factory=list)
    checkpoint: bytes | None = None
    result: TrialResult | FoldsResult | RefitResult | Failure | None = None  # once the job has ended
    seconds: float = 0  # of work since the last update


@dataclass(frozen=True)
class Job:
    number: int  # of the trial, or of the network in the winner
    member: dict[str, Any]  # as plain values: the worker may have to register operations before it can parse them

    def run(self, worker_data: WorkerData) -> Iterator[JobUpdate]:
        raise NotImplementedError


@dataclass(frozen=True)
class TrialJob(Job):
    pauses: tuple[int, ...] = ()  # the checks after which it waits for the pruner
    max_seconds: float = math.inf
    send_weights_above: float = math.inf
    checkpoint: "ray.ObjectRef[bytes] | None" = None
    checkpoint_seconds: float = CHECKPOINT_SECONDS

    def run(self, worker_data: WorkerData) -> Iterator[JobUpdate]:
        reported_at = checked_at = saved_at = time.monotonic()
        deadline = reported_at + self.max_seconds
        trainer = self._trainer(worker_data)
        while True:
            has_checked = trainer.advance(min(reported_at + REPORT_SECONDS, deadline))
            now = time.monotonic()
            if trainer.done:
                break
            if has_checked:
                next_check_at = now + (now - checked_at)
                checked_at = now
                if next_check_at > deadline:  # only from a whole check can a later run go on exactly
                    checkpoint = trainer.checkpoint()
                    yield JobUpdate(trainer.curve, checkpoint, self._result(trainer))
                    return
            elif now > deadline:
                trainer.check()
                break

            waits_for_pruner = has_checked and len(trainer.curve) in self.pauses
            if has_checked and now > saved_at + self.checkpoint_seconds:
                yield JobUpdate(trainer.curve, trainer.checkpoint())
                reported_at = saved_at = time.monotonic()
            elif now > reported_at + REPORT_SECONDS or waits_for_pruner:
                yield JobUpdate(trainer.curve)
                reported_at = time.monotonic()
        yield JobUpdate(trainer.curve, result=self._result(trainer))

    def _trainer(self, worker_data: WorkerData) -> Trainer:
        member = Member.parse(self.member)
        trainer = Trainer(member.design, worker_data.trial, member.seed)
        if self.checkpoint is not None:
            trainer.restore(ray.get(self.checkpoint))
        return trainer

    def _result(self, trainer: Trainer) -> TrialResult:
        trained = trainer.result()
        evaluator = compared_evaluator(trainer.feed.data.dataset)
        compared = evaluator.pairable_auc(trained.logits)
        return TrialResult(
            compared=compared,
            logloss=evaluator.logloss(trained.logits[: evaluator.n_rows]),
            n_steps=trained.n_steps,
            rows_seen=trainer.n_steps * trainer.batch_size,
            seconds_per_step=trainer.seconds_per_step,
            seconds_per_check=trainer.seconds_per_check,
            is_out_of_time=not trainer.done,
            has_converged=trainer.has_converged,
            logits=trained.logits.numpy(),
            weights=trained.weights if compared.auc >= self.send_weights_above else None,
        )


@dataclass(frozen=True)
class FoldsJob(Job):
    """A trial's design, trained once for each fold of the training and validation rows."""

    def run(self, worker_data: WorkerData) -> Iterator[JobUpdate]:
        member = Member.parse(self.member)
        design = member.design.with_batch_size_for(worker_data.trial.dataset.sizes["train"])
        logits = np.empty(len(worker_data.folds_of_rows), np.float32)
        n_epochs = 0.0
        for index in range(N_FOLDS):
            data = worker_data.fold(index)
            trainer = Trainer(design, data, member.seed + index + 1)
            yield from _to_the_end(trainer)
            trained = trainer.result()
            dataset = data.dataset
            # The folds stop at different checks, and only calibrated logits can be ranked together.
            evaluator = Evaluator.of(dataset.arrays, dataset.rows("valid"))
            logits[worker_data.folds_of_rows == index] = calibrated(evaluator, trained.logits).numpy()
            n_epochs += trained.n_steps * trainer.batch_size / dataset.sizes["train"] / N_FOLDS
        yield JobUpdate(result=FoldsResult(logits, n_epochs))


@dataclass(frozen=True)
class RefitJob(Job):
    """One of the winner's networks, trained on the training and validation rows together."""

    auc_before: float  # its trial's

    def run(self, worker_data: WorkerData) -> Iterator[JobUpdate]:
        member = Member.parse(self.member)
        assert member.refit
        design = member.design.with_batch_size_for(worker_data.trial.dataset.sizes["train"])
        trainer = Trainer(design, worker_data.refit, member.refit.seed, member.refit.n_steps)
        yield from _to_the_end(trainer)
        weights = trainer.result().weights
        if falls_short(member, weights, worker_data.refit.dataset, self.auc_before):
            yield JobUpdate(result=Failure("it fell short of its trial"))
        else:
            yield JobUpdate(result=RefitResult(weights))


def _to_the_end(trainer: Trainer) -> Iterator[JobUpdate]:
    report_at = time.monotonic() + REPORT_SECONDS
    while not trainer.done:
        trainer.advance(report_at)
        if time.monotonic() > report_at:
            yield JobUpdate()
            report_at = time.monotonic() + REPORT_SECONDS
