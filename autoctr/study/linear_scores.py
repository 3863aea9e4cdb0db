"""A logistic regression's scores on a study's rows, which show what the search has earned."""

from autoctr.config import FORMAT_VERSION, Config
from autoctr.errors import UserError
from autoctr.metrics import Evaluator, PairableAuc, Scores
from autoctr.study.folder import StudyFolder
from autoctr.training.encoded_log import EncodedLog
from autoctr.training.linear import LinearFitter
from autoctr.training.validation import compared_evaluator


class LinearScores(Config):
    format_version: int = FORMAT_VERSION
    strength: float
    rows: int  # that the tested fit has seen
    scores: dict[str, Scores]  # for `valid` and `test`
    compared: PairableAuc  # on the rows on which trials are compared


def read(folder: StudyFolder) -> LinearScores | None:
    try:
        return LinearScores.read(folder.linear_scores)
    except UserError:  # none yet, or damaged: the next search measures it
        return None


def measure(encoded_log: EncodedLog) -> LinearScores:
    """Like the winner, it is chosen on the validation rows, and then fitted on those too if there is a refit."""
    dataset = encoded_log.dataset()
    fitter = LinearFitter(dataset)
    strength, fit = fitter.best_strength()
    valid_logits = fitter.logits(fit, "valid")
    valid = Evaluator.of(dataset.arrays, dataset.rows("valid")).scores(valid_logits)
    compared = compared_evaluator(dataset).pairable_auc(valid_logits)
    if encoded_log.has_refit_rows:
        dataset = encoded_log.dataset(refit=True)
        fitter = LinearFitter(dataset)
        fit = fitter.fit(strength)
    test = Evaluator.of(dataset.arrays, dataset.rows("test")).scores(fitter.logits(fit, "test"))
    return LinearScores(strength=strength, rows=fit.n_rows, scores={"valid": valid, "test": test}, compared=compared)
