"""From a study's trials to frozen configs and model folders."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from optuna.trial import FrozenTrial, TrialState

from autoctr.data.read.table import OnProgress
from autoctr.errors import Damaged, UserError
from autoctr.serving.folder import check_output
from autoctr.serving.frozen import FrozenConfig
from autoctr.serving.retrain import train_member
from autoctr.serving.scorer import Scorer
from autoctr.study import trials, winner
from autoctr.study.folder import StudyFolder
from autoctr.training import devices
from autoctr.training.feed import Store
from autoctr.training.metrics import Calibration, Judge
from autoctr.training.trainer import Trained

CHECKED_ROWS = 20_000
LOGIT_TOLERANCE = 0.01  # for another processor's order of sums

log = logging.getLogger(__name__)


class Results:
    """A study's trials at one moment. Everything here follows from them alone, so a resume changes nothing."""

    def __init__(self, folder: StudyFolder, known: Sequence[FrozenTrial] | None = None) -> None:
        self.folder = folder
        self.trials = trials.read(folder) if known is None else known
        while True:
            self.finalists = winner.finalists(self.trials)
            try:
                self.valid_logits = {trial.number: folder.valid_logits(trial.number) for trial in self.finalists}
                return
            except (Damaged, FileNotFoundError):
                # A running search drops a trial's files once a better one has taken its place. Else they are lost.
                self.trials = trials.read(folder)
                if _numbers(winner.finalists(self.trials)) == _numbers(self.finalists):
                    raise

    @cached_property
    def winner(self) -> FrozenTrial:
        return self.finalists[winner.choose(*self._evidence())]

    def frozen(self, shares: dict[int, float] | None = None) -> FrozenConfig:
        shares = shares or {self.winner.number: 1.0}
        members = [trials.member(self.trials[number]).replace(share=share) for number, share in shares.items()]
        return self.folder.source.freeze(members, [self.valid_logits[number] for number in shares])

    def best(self) -> FrozenConfig:
        """The winner's config, with its test scores if a finished search has recorded them."""
        config = self.frozen()
        with suppress(UserError):  # best.yaml follows from the trials, so a damaged one is no loss
            stored = FrozenConfig.read(self.folder.best)
            if stored.networks == config.networks and stored.calibration.is_close_to(config.calibration):
                return stored.replace(reading=config.reading, data=config.data)
        return config

    def weights(self, config: FrozenConfig) -> list[bytes]:
        return [self.folder.read_weights(member.trial or 0) for member in config.networks]

    def export(
        self, output: Path, number: int | None, ensemble: bool, with_onnx: bool, on_progress: OnProgress
    ) -> FrozenConfig:
        """The winner and the ensemble get test scores. Other trials don't, so that they can't be shopped among."""
        check_output(output)
        self.folder.verify_data()
        source = self.folder.source
        if ensemble and number is not None:
            raise UserError("Pass --trial or --ensemble, not both.")
        if ensemble:
            shares = winner.blend(*self._evidence()).tolist()
            config = self.frozen({number: share for number, share in zip(self.valid_logits, shares) if share})
            weights = self.weights(config)
        elif number is None or number in self.valid_logits:
            config = self.best() if number in (None, self.winner.number) else self.frozen({number or 0: 1.0})
            weights = self.weights(config)
        else:
            if not 0 <= number < len(self.trials) or self.trials[number].state != TrialState.COMPLETE:
                raise UserError(f"The study has no completed trial {number}. Choose one that was not pruned.")
            member = trials.member(self.trials[number])
            trained = _train_again(self.folder, self.trials[number], on_progress)
            config, weights = source.freeze([member], [trained.logits]), [trained.weights]
        if number is None or number in self.valid_logits:
            self._check_scores(config, weights)
        if number is None and "test" not in config.scores:
            config = source.tested(config, weights)
        source.export(config, weights, output, with_onnx)
        return config

    def _check_scores(self, config: FrozenConfig, weights: Sequence[bytes]) -> None:
        """The weights and the data must give the logits on which the trials were chosen."""
        dataset = self.folder.source.dataset()
        rows = dataset.rows("valid")[:CHECKED_ROWS]
        found = Scorer(config.networks, weights, Calibration(), dataset.catalog).logits(dataset.arrays, rows)
        recorded = sum(member.share * self.valid_logits[member.trial or 0][: len(rows)] for member in config.networks)
        if not torch.allclose(found, torch.as_tensor(recorded), rtol=LOGIT_TOLERANCE, atol=LOGIT_TOLERANCE):
            raise Damaged(self.folder.path, "its weights no longer give the validation scores that were recorded")

    def _evidence(self) -> tuple[torch.Tensor, Judge]:
        if not self.finalists:
            raise UserError(f"The study in {self.folder.path} has no completed trial yet. Let the search run longer.")
        dataset = self.folder.source.dataset()
        rows = dataset.rows("valid")[: winner.MAX_ROWS]
        return torch.stack([logits[: len(rows)] for logits in self.valid_logits.values()]), Judge.of(
            dataset.arrays, rows
        )


def restore_lost_weights(folder: StudyFolder, on_progress: OnProgress) -> None:
    """Train again each finalist whose files are missing or damaged. For the process that holds the folder's lock."""
    for trial in winner.finalists(trials.read(folder)):
        try:
            folder.read_weights(trial.number)
            folder.valid_logits(trial.number)
        except Damaged as damage:
            log.warning("%s is damaged (%s), so its trial is trained again.", damage.path, damage.cause)
            trained = _train_again(folder, trial, on_progress)
            folder.keep(trial.number, trained.weights, trained.logits.numpy())


def _train_again(folder: StudyFolder, trial: FrozenTrial, on_progress: OnProgress) -> Trained:
    store = Store(folder.source.dataset().without_test(), devices.best())
    return train_member(trials.member(trial), store, True, on_progress)


def _numbers(finalists: Sequence[FrozenTrial]) -> list[int]:
    return [trial.number for trial in finalists]
