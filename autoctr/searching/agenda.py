"""Which trial comes next: the starters, a pair for every part, and then follow-up pairs in turn with the sampler."""

from collections.abc import Sequence

from optuna.trial import FrozenTrial

from autoctr.searching import seeds
from autoctr.searching.budget import Budget
from autoctr.searching.limits import Assessor
from autoctr.searching.screening import Proposal, Screening
from autoctr.study import evidence, trials
from autoctr.study.record import STARTER, Purpose
from autoctr.study.standing import Standing, family_by_family

# Shares of a time budget. Small data needs far less, and leaves the rest to the sampler and the final stage.
STARTERS_SHARE = 0.2
FIRST_ROUND_SHARE = 0.35
EXPLORING_SHARE = 0.45  # of all pairs, after which only seeds are added
REPEATING_SHARE = 0.6
MIN_SECONDS = 0.1  # so that a budget that is used up still has shares
N_TRAINED_IN_FULL = 2  # the leaders of so many families, so that there is something to blend
PATIENCE = 30  # sampled trials without a gain of one standard error


class Agenda:
    def __init__(self, assessor: Assessor, seed: int, budget: Budget, n_workers: int) -> None:
        self._assessor = assessor
        self._space = assessor.space
        self._seed = seed
        self._budget = budget
        self._n_workers = n_workers
        self._seconds = max(budget.seconds_left, MIN_SECONDS)  # reading, or an interrupted run, has had the rest
        self._screening = Screening(assessor, seed, FIRST_ROUND_SHARE * self._seconds * n_workers)
        self._duplicate_starters: set[str] = set()

    def next_required(self, standing: Standing) -> Proposal | None:
        """A trial that comes before any other work."""
        return (
            self._cut_by_deadline(standing)
            or self._starter(standing)
            or self._screening.first_round(standing, _starters_are_done(standing.trials))
            or self._leader_in_full(standing)
        )

    def next_follow_up(self, standing: Standing) -> Proposal | None:
        share = self._share_of_pairs(standing)
        if share < REPEATING_SHARE and (repeat := self._screening.another_seed(standing)):
            return repeat
        if share < EXPLORING_SHARE:
            return self._screening.another_comparison(standing)
        return None

    def _share_of_pairs(self, standing: Standing) -> float:
        """Of the workers' time over all runs, so that a longer study may screen more."""
        in_pairs = sum(trials.seconds(trial) for trial in standing.trials if trials.record(trial).baseline)
        return in_pairs / ((self._budget.earlier_seconds + self._budget.seconds) * self._n_workers)

    def _starter(self, standing: Standing) -> Proposal | None:
        tried = {trials.record(trial).origin for trial in standing.trials} | self._duplicate_starters
        for number, wanted in enumerate(self._space.starters, 1):
            origin = f"{STARTER} {number}"
            if origin in tried:
                continue
            candidate = self._assessor.cut_down(self._space.nearest(wanted), seeds.generator(self._seed, origin))
            if any(self._space.values_of(trial) == candidate.values for trial in standing.trials):
                self._duplicate_starters.add(origin)
                continue
            n_rounds = max(len(self._space.starters) / self._n_workers, 1)
            max_seconds = STARTERS_SHARE * self._seconds / n_rounds
            return Proposal(candidate, Purpose(origin=origin), max_seconds=max_seconds)
        return None

    def _cut_by_deadline(self, standing: Standing) -> Proposal | None:
        for trial in standing.trials:
            record = trials.record(trial)
            if record.cut_by == "deadline" and not standing.continuations(trial):
                return self._continuation(trial, trials.purpose(trial), record.max_epochs)
        return None

    def _leader_in_full(self, standing: Standing) -> Proposal | None:
        """A leader that was screened on fewer rows, or in less time, than it can use."""
        for leader in family_by_family(standing.eligible)[:N_TRAINED_IN_FULL]:
            if trials.record(leader).cut_by and not standing.continuations(leader):
                purpose = Purpose(origin="in full", family=trials.family(leader))
                return self._continuation(leader, purpose, max_epochs=None)
        return None

    def _continuation(self, trial: FrozenTrial, purpose: Purpose, max_epochs: float | None) -> Proposal:
        candidate = self._assessor.nearest(self._space.values_of(trial))
        return Proposal(candidate, purpose.replace(continues=trial.number), trials.record(trial).seed, max_epochs)


def has_levelled_off(standing: Standing) -> bool:
    """Whether the latest sampled trials have gained no more than the validation rows' noise."""
    leader = None
    for trial in sorted(standing.eligible, key=lambda trial: trial.number):
        if leader is None or evidence.leads(trial, leader, n_errors=1):
            leader = trial
    if leader is None:
        return False
    since = standing.trials[leader.number + 1 :]
    return sum(trials.record(trial).is_sampled for trial in since) >= PATIENCE


def _starters_are_done(known: Sequence[FrozenTrial]) -> bool:
    return all(trial.state.is_finished() for trial in known if trials.record(trial).is_starter)
