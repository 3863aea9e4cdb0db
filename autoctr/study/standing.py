"""Which trials may become the winner, and how they rank."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

from optuna.trial import FrozenTrial, TrialState

from autoctr.study import evidence, trials

N_FINALISTS = 16  # twice as many as a winner may blend
MIN_FINALISTS = 3  # however large they are
MAX_FINALIST_PARAMETERS = 1_000_000_000  # 4 GB of weights


class Standing:
    """A study's trials at one moment."""

    def __init__(self, known: Sequence[FrozenTrial]) -> None:
        self.trials = known

    @cached_property
    def evidence(self) -> dict[str, evidence.Evidence]:
        return evidence.weigh(self.trials)

    @cached_property
    def ranked(self) -> list[FrozenTrial]:
        """The completed trials, best first."""
        completed = (trial for trial in self.trials if trial.state == TrialState.COMPLETE)
        return sorted(completed, key=lambda trial: (-trials.auc(trial), trial.number))

    @cached_property
    def finalists(self) -> list[FrozenTrial]:
        """The trials whose weights are kept, best first. A trial that drops out never comes back."""
        n_parameters = 0
        for rank, trial in enumerate(self.ranked):
            n_parameters += trials.n_parameters(trial)
            if rank == N_FINALISTS or (rank >= MIN_FINALISTS and n_parameters > MAX_FINALIST_PARAMETERS):
                return self.ranked[:rank]
        return self.ranked

    @cached_property
    def eligible(self) -> list[FrozenTrial]:
        """The completed trials with no part that was tested and didn't help, best first."""
        unearned = {part for part, found in self.evidence.items() if found.verdict != "helps"}
        return [trial for trial in self.ranked if unearned.isdisjoint(trials.parts(trial))]

    @cached_property
    def eligible_finalists(self) -> list[FrozenTrial]:
        eligible = set(numbers(self.eligible))
        return [trial for trial in self.finalists if trial.number in eligible]

    def continuations(self, trial: FrozenTrial) -> list[FrozenTrial]:
        """The later trials that were started to finish this one."""
        return [later for later in self.trials[trial.number + 1 :] if trials.record(later).continues == trial.number]


def numbers(some_trials: Iterable[FrozenTrial]) -> list[int]:
    return [trial.number for trial in some_trials]


def family_by_family(ranked: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """The best of each family, then the second best of each, and so on. The very best are mostly near copies."""
    n_seen: Counter[int] = Counter()
    places = {}
    for trial in ranked:
        places[trial.number] = n_seen[trials.family(trial)]
        n_seen[trials.family(trial)] += 1
    return sorted(ranked, key=lambda trial: places[trial.number])
