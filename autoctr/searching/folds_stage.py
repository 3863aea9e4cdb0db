"""On small data, the finalists are compared over folds of all rows, as the validation rows can't tell them apart."""

from optuna.trial import FrozenTrial

from autoctr.data.cross_validation import N_FOLDS
from autoctr.metrics import MIN_CASES, Evaluator
from autoctr.searching.jobs import Failure, FoldsJob, FoldsResult, JobUpdate
from autoctr.study import evidence, trials
from autoctr.study.final import FoldScores
from autoctr.study.folder import StudyFolder
from autoctr.study.standing import Standing, family_by_family

MAX_VALID_ROWS = 20_000  # more rank the finalists well enough
# A design that is this many standard errors behind is out. Validation rows that the user gave may be unlike the
# training rows, and then they, not the folds, say what is wanted.
MAX_LAG = 3
MIN_COMPARED = 3  # with fewer, the winner is chosen on the validation rows, which all trials have scored
TRIALS_PER_COMPARISON = 12  # under a limit on trials. The folds then add about a third to the work.


class FoldsStage:
    def __init__(self, folder: StudyFolder, max_trials: int | None) -> None:
        self._final = folder.final
        self.scores = folder.final.fold_scores()
        self.running: dict[int, float] = {}  # seconds so far, by trial
        self._failed: set[int] = set()
        self._limit = None if max_trials is None else max_trials // TRIALS_PER_COMPARISON
        self._is_useful = _suits(folder) and (self._limit is None or self._limit >= MIN_COMPARED)

    def next_job(self, standing: Standing, seconds_left: float) -> FoldsJob | None:
        if not self._is_useful:
            return None
        rivals = contenders(standing)
        begun = {*self.scores, *self.running, *self._failed}
        n_begun = sum(trial.number in begun for trial in rivals)
        if len(rivals) < MIN_COMPARED or (self._limit is not None and len(begun) >= self._limit):
            return None
        for trial in rivals:
            # Fewer than MIN_COMPARED would be of no use, so there must be time for them all.
            seconds_needed = N_FOLDS * trials.seconds(trial) * max(MIN_COMPARED - n_begun, 1)
            if trial.number not in begun and seconds_needed < seconds_left:
                self.running[trial.number] = 0
                return FoldsJob(trial.number, trials.record(trial).member)
        return None

    def on_update(self, number: int, update: JobUpdate) -> bool:
        """Whether the job is over. A finalist whose folds fail is left out of the comparison."""
        self.running[number] += update.seconds
        if isinstance(update.result, FoldsResult):
            self.scores[number] = FoldScores(update.result.logits, update.result.n_epochs, self.running.pop(number))
            self._final.keep_fold_scores(number, self.scores[number])
        elif isinstance(update.result, Failure):
            del self.running[number]
            self._failed.add(number)
        return number not in self.running


def contenders(standing: Standing) -> list[FrozenTrial]:
    """The eligible trials that may be as good as the best, one for each design, in the order of their turns."""
    distinct: dict[str, FrozenTrial] = {}
    for trial in standing.eligible:
        if trials.record(trial).is_timed and not evidence.leads(standing.eligible[0], trial, MAX_LAG):
            distinct.setdefault(repr(trial.params), trial)
    return family_by_family(list(distinct.values()))


def _suits(folder: StudyFolder) -> bool:
    """In a log that is split by time, folds would train on the future."""
    encoded_log = folder.encoded_log
    is_small = encoded_log.has_refit_rows and encoded_log.provenance.rows["valid"] <= MAX_VALID_ROWS
    if not is_small or encoded_log.reading.time:
        return False
    dataset = encoded_log.dataset(refit=True)
    n_cases = Evaluator.of(dataset.arrays, dataset.rows("train")).count_cases()
    return min(n_cases) >= N_FOLDS * MIN_CASES
