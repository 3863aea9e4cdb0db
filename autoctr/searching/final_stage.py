"""Training the winner's networks. Each is kept as it ends, so an interrupted stage goes on with the rest."""

import logging
from collections import Counter
from collections.abc import Mapping

from autoctr.searching.jobs import Failure, JobUpdate, RefitJob, RefitResult
from autoctr.searching.lineup import LineupChooser
from autoctr.study import trials
from autoctr.study.final import FinalFolder, FoldScores, Lineup
from autoctr.study.standing import Standing

MAX_LOST_WORKERS = 2  # for one network

logger = logging.getLogger(__name__)


class FinalStage:
    def __init__(self, folder: FinalFolder, chooser: LineupChooser) -> None:
        self._folder = folder
        self._chooser = chooser
        self.lineup: Lineup | None = None  # once the stage has begun
        self.running: set[int] = set()  # places in the lineup
        self._standing = Standing([])
        self._waiting: list[int] = []
        self._failed: set[int] = set()
        self._n_lost_workers: Counter[int] = Counter()
        self._seconds = 0.0

    def begin(self, standing: Standing, folds: Mapping[int, FoldScores], seconds: float) -> None:
        self._standing = standing
        self.lineup = self._earlier_lineup()
        if self.lineup is None:
            members = self._chooser.choose(standing, folds, seconds)
            self.lineup = Lineup(n_trials=len(standing.trials), networks=tuple(members))
            self._folder.plan(self.lineup)
        for place, member in enumerate(self.lineup.networks):
            if member.refit and not self._folder.has_weights(member):
                self._waiting.append(place)
        self._finish_if_done()

    def next_job(self) -> RefitJob | None:
        if not self.lineup or not self._waiting:
            return None
        place = self._waiting.pop(0)
        self.running.add(place)
        member = self.lineup.networks[place]
        trial = self._standing.trials[member.trial_number]
        return RefitJob(place, member.content(), auc_before=trials.auc(trial))

    def on_update(self, place: int, update: JobUpdate) -> bool:
        """Whether the job is over."""
        assert self.lineup
        self._seconds += update.seconds
        if update.result is None:
            return False
        self.running.remove(place)
        if isinstance(update.result, RefitResult):
            self._folder.keep_weights(self.lineup.networks[place], update.result.weights)
        elif isinstance(update.result, Failure):
            self._on_failure(place, update.result)
        self._finish_if_done()
        return True

    def _earlier_lineup(self) -> Lineup | None:
        """One that another run chose from the same trials."""
        for earlier in (self._folder.finished, self._folder.planned):
            if earlier and earlier.n_trials == len(self._standing.trials):
                return earlier
        return None

    def _on_failure(self, place: int, failure: Failure) -> None:
        self._n_lost_workers[place] += 1
        if failure.may_pass and self._n_lost_workers[place] <= MAX_LOST_WORKERS:
            self._waiting.append(place)
        else:
            logger.warning("One of the winner's networks is left out: %s.", failure.reason)
            self._failed.add(place)

    def _finish_if_done(self) -> None:
        assert self.lineup
        if self._waiting or self.running:
            return
        networks = [member for place, member in enumerate(self.lineup.networks) if place not in self._failed]
        if self._failed:
            networks = [member.replace(share=1 / len(networks)) for member in networks]
        networks = networks or self._chooser.as_trained(self._standing)
        self._folder.finish(self.lineup.replace(networks=tuple(networks), seconds=self.lineup.seconds + self._seconds))
