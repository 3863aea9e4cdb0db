"""How far the winner is ahead of two plain models, on the validation rows on which trials are compared."""

import math
from dataclasses import dataclass

from optuna.trial import FrozenTrial

from autoctr.metrics import N_ERRORS, PairableAuc, paired_error
from autoctr.serving.frozen import FrozenConfig
from autoctr.study import trials
from autoctr.study.results import Results
from autoctr.training.validation import compared_evaluator


@dataclass(frozen=True)
class Lead:
    gain: float  # in AUC
    margin: float  # on each side, for 95%. It is infinite where the rows are too few, or a version 1 study can't tell.

    @classmethod
    def of(cls, winner: PairableAuc, other: PairableAuc) -> "Lead":
        return cls(winner.auc - other.auc, N_ERRORS * paired_error([(winner, other)]))

    @property
    def is_known(self) -> bool:
        return self.margin < math.inf

    @property
    def is_clear(self) -> bool:
        """In either direction."""
        return abs(self.gain) > self.margin


@dataclass(frozen=True)
class Leads:
    plain_dnn: FrozenTrial | None  # the best trial with no optional part
    over_plain_dnn: Lead | None
    over_regression: Lead | None


def measure(results: Results, config: FrozenConfig) -> Leads:
    dataset = results.encoded_log.dataset()
    winner = compared_evaluator(dataset).pairable_auc(results.blended_valid_logits(config))

    plain_dnn = next((trial for trial in results.standing.ranked if not trials.parts(trial)), None)
    over_plain_dnn = Lead.of(winner, trials.pairable_auc(plain_dnn)) if plain_dnn else None

    linear = results.linear_scores
    over_regression = Lead.of(winner, linear.compared) if linear else None
    return Leads(plain_dnn, over_plain_dnn, over_regression)
