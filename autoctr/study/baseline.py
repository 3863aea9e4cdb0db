"""A logistic regression's scores on a study's rows, which show what the search has earned."""

from autoctr.config import FORMAT_VERSION, Config
from autoctr.errors import UserError
from autoctr.serving.source import Source
from autoctr.study.folder import StudyFolder
from autoctr.training.linear import LinearFitter
from autoctr.training.metrics import Judge, Scores


class Baseline(Config):
    format_version: int = FORMAT_VERSION
    strength: float
    rows: int  # that the tested fit has seen
    scores: dict[str, Scores]  # for `valid` and `test`


def read(folder: StudyFolder) -> Baseline | None:
    try:
        return Baseline.read(folder.baseline)
    except UserError:  # none yet, or damaged: the next search measures it
        return None


def measure(source: Source) -> Baseline:
    """Like the winner, it is chosen on the validation rows, and then fitted on those too if there is a refit."""
    dataset = source.dataset()
    fitter = LinearFitter(dataset)
    strength, fit = fitter.best_strength()
    valid = Judge.of(dataset.arrays, dataset.rows("valid")).scores(fitter.logits(fit, "valid"))
    if source.has_refit_rows:
        dataset = source.dataset(refit=True)
        fitter = LinearFitter(dataset)
        fit = fitter.fit(strength)
    test = Judge.of(dataset.arrays, dataset.rows("test")).scores(fitter.logits(fit, "test"))
    return Baseline(strength=strength, rows=fit.n_rows, scores={"valid": valid, "test": test})
