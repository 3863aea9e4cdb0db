"""A refit has no held-out rows to stop by, so an unlucky seed may end on a plateau that its trial had left.

It has trained on the validation rows, and should therefore score them at least as well as the trial did.
"""

import numpy as np

from autoctr.data.dataset import WAS_VALID, Dataset
from autoctr.metrics import Calibration, Evaluator
from autoctr.serving.frozen import Member
from autoctr.serving.scorer import Scorer
from autoctr.training.validation import MAX_COMPARED_ROWS

MAX_SHORTFALL = 2  # standard errors of the validation AUC


def falls_short(member: Member, weights: bytes, dataset: Dataset, auc_before: float) -> bool:
    """`dataset` has the rows of the refit, and `auc_before` is the member's validation AUC without it."""
    picked = np.flatnonzero(dataset.arrays[WAS_VALID])[:MAX_COMPARED_ROWS]
    arrays = {name: array[picked] for name, array in dataset.arrays.items()}
    rows = range(len(picked))
    logits = Scorer([member.replace(share=1)], [weights], Calibration(), dataset.catalog).logits(arrays, rows)
    scores = Evaluator.of(arrays, rows).scores(logits)
    return not scores.caveat and scores.auc < auc_before - MAX_SHORTFALL * scores.auc_error
