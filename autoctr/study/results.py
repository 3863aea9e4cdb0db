"""From a study's trials to frozen configs and model folders."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from optuna.trial import FrozenTrial, TrialState

from autoctr import devices
from autoctr.data.read.table import OnProgress
from autoctr.errors import Damaged, UserError
from autoctr.files import remove
from autoctr.metrics import Calibration, Evaluator
from autoctr.serving.contents import check_output
from autoctr.serving.frozen import FrozenConfig, Member
from autoctr.serving.scorer import Scorer
from autoctr.study import baseline, refresh, trials, winner
from autoctr.study.baseline import Baseline
from autoctr.study.folder import StudyFolder
from autoctr.study.standing import Standing
from autoctr.training.encoded_log import EncodedLog
from autoctr.training.feed import DeviceData
from autoctr.training.retrain import refit_member, train_member
from autoctr.training.trainer import Trained
from autoctr.training.validation import compared_rows

CHECKED_ROWS = 20_000
LOGIT_TOLERANCE = 0.01  # for another processor's order of sums

logger = logging.getLogger(__name__)


class Results:
    """A study at one moment. Everything here follows from its trials and its lineup, so a resume changes nothing."""

    def __init__(self, folder: StudyFolder, known: Sequence[FrozenTrial] | None = None) -> None:
        self.folder = folder
        self.lineup = folder.final.finished  # before the trials, so that they include all of its own
        self.trials = trials.read(folder) if known is None else known
        while True:
            self.standing = Standing(self.trials)
            self.finalists = self.standing.finalists
            try:
                self.valid_logits = {trial.number: folder.valid_logits(trial.number) for trial in self.finalists}
                return
            except (Damaged, FileNotFoundError):
                # A running search drops a trial's files once a better one has taken its place. Else they are lost.
                self.trials = trials.read(folder)
                if _numbers(Standing(self.trials).finalists) == _numbers(self.finalists):
                    raise

    @cached_property
    def encoded_log(self) -> EncodedLog:
        return self.folder.encoded_log

    @cached_property
    def best_single(self) -> FrozenTrial:
        """The best of the trials whose weights are kept. It is the winner until a final stage has ended."""
        candidates = self.standing.eligible_finalists or self.finalists
        return candidates[winner.choose(*self._validation(candidates))]

    @property
    def winner(self) -> FrozenTrial:
        """The trial with the largest share in the winner."""
        return self.trials[self.lineup.networks[0].trial or 0] if self.lineup else self.best_single

    def frozen(self, members: Sequence[Member]) -> FrozenConfig:
        return self.encoded_log.freeze(members, [self._valid_logits_of(member) for member in members])

    def blended_valid_logits(self, config: FrozenConfig) -> torch.Tensor:
        """From before any refit, and not calibrated."""
        return torch.stack([member.share * self._valid_logits_of(member) for member in config.networks]).sum(0)

    def _valid_logits_of(self, member: Member) -> torch.Tensor:
        number = member.trial or 0
        return self.valid_logits[number] if number in self.valid_logits else self.folder.valid_logits(number)

    def best(self) -> FrozenConfig:
        """The winner's config, with its test scores if a finished search has recorded them."""
        config = self.frozen(self.lineup.networks if self.lineup else [trials.member(self.best_single)])
        with suppress(UserError):  # best.yaml follows from the trials, so a damaged one is no loss
            stored = FrozenConfig.read(self.folder.best)
            if stored.networks == config.networks and stored.calibration.is_close_to(config.calibration):
                return config.replace(scores=stored.scores, versions=stored.versions)
        return config

    def estimate_refresh_gains(self, config: FrozenConfig) -> None:
        gains = refresh.estimate(self.encoded_log, self.blended_valid_logits(config))
        if gains.by_period:
            gains.write(self.folder.refresh_gains)

    @property
    def refresh_gains(self) -> dict[str, refresh.Gain]:
        try:
            return refresh.RefreshGains.read(self.folder.refresh_gains).by_period
        except UserError:  # none, or damaged: it is only advice
            return {}

    @property
    def baseline(self) -> Baseline | None:
        return baseline.read(self.folder)

    def weights(self, config: FrozenConfig) -> list[bytes]:
        if config.is_refit:
            return [self.folder.final.read_weights(member) for member in config.networks]
        return [self.folder.read_weights(member.trial or 0) for member in config.networks]

    def export(
        self, output: Path, number: int | None, ensemble: bool, with_onnx: bool, on_progress: OnProgress
    ) -> FrozenConfig:
        """The winner and the ensemble get test scores. Other trials don't, so that they can't be shopped among."""
        check_output(output)
        self.folder.verify_data()
        encoded_log = self.encoded_log
        if ensemble and number is not None:
            raise UserError("Pass --trial or --ensemble, not both.")
        if number is not None and number not in self.valid_logits:
            config, weights = self._trained_again(number, on_progress)
        else:
            if number is not None:
                config = self.frozen([trials.member(self.trials[number])])
            else:
                config = self.frozen(self._ensemble()) if ensemble else self.best()
            weights = self.weights(config)
            if not config.is_refit:
                self._check_scores(config, weights)
        return encoded_log.export(config, weights, output, with_onnx, number is None, on_progress)

    def _ensemble(self) -> list[Member]:
        shares = winner.blend(*self._validation(self.finalists)).tolist()
        return [trials.member(trial).replace(share=share) for trial, share in zip(self.finalists, shares) if share]

    def _trained_again(self, number: int, on_progress: OnProgress) -> tuple[FrozenConfig, list[bytes]]:
        if not 0 <= number < len(self.trials) or self.trials[number].state != TrialState.COMPLETE:
            raise UserError(f"The study has no completed trial {number}. Choose one that was not pruned.")
        trained = _train_again(self.folder, self.trials[number], on_progress)
        return self.encoded_log.freeze([trials.member(self.trials[number])], [trained.logits]), [trained.weights]

    def _check_scores(self, config: FrozenConfig, weights: Sequence[bytes]) -> None:
        """The weights and the data must give the logits on which the trials were chosen."""
        dataset = self.encoded_log.dataset()
        rows = dataset.rows("valid")[:CHECKED_ROWS]
        found = Scorer(config.networks, weights, Calibration(), dataset.catalog).logits(dataset.arrays, rows)
        recorded = self.blended_valid_logits(config)[: len(rows)]
        if not torch.allclose(found, recorded, rtol=LOGIT_TOLERANCE, atol=LOGIT_TOLERANCE):
            raise Damaged(self.folder.path, "its weights no longer give the validation scores that were recorded")

    def _validation(self, finalists: Sequence[FrozenTrial]) -> tuple[torch.Tensor, Evaluator]:
        if not finalists:
            raise UserError(f"The study in {self.folder.path} has no completed trial yet. Let the search run longer.")
        dataset = self.encoded_log.dataset()
        rows = compared_rows(dataset)
        logits = torch.stack([self.valid_logits[trial.number][: len(rows)] for trial in finalists])
        return logits, Evaluator.of(dataset.arrays, rows)


def keep_best_current(folder: StudyFolder, known: Sequence[FrozenTrial]) -> None:
    """Write best.yaml, then drop the weights that no export can need. For the process that holds the folder's lock."""
    results = Results(folder, known)
    if results.finalists:
        results.best().write(folder.best)
    lineups = [lineup for lineup in (results.lineup, folder.final.planned) if lineup]
    in_winner = [member.trial or 0 for lineup in lineups for member in lineup.networks]
    folder.drop_weights_except({*_numbers(results.finalists), *in_winner})


def restore_lost_weights(folder: StudyFolder, on_progress: OnProgress) -> None:
    """Train again each network whose files are missing or damaged. For the process that holds the folder's lock."""
    known = trials.read(folder)
    try:
        lineup = folder.final.finished
    except Damaged as damage:
        logger.warning("%s is damaged (%s), so the winner is chosen again.", damage.path, damage.cause)
        remove(damage.path)
        lineup = None
    members = lineup.networks if lineup else ()
    with_weights = {*_numbers(Standing(known).finalists), *(m.trial or 0 for m in members if not m.refit)}
    for number in sorted(with_weights | {member.trial or 0 for member in members}):
        try:
            folder.valid_logits(number)
            if number in with_weights:
                folder.read_weights(number)
        except Damaged as damage:
            logger.warning("%s is damaged (%s), so its trial is trained again.", damage.path, damage.cause)
            trained = _train_again(folder, known[number], on_progress)
            folder.keep(number, trained.weights, trained.logits.numpy())
    for member in members:
        if member.refit and not folder.final.has_weights(member):
            logger.warning("%s is damaged, so it is trained again.", folder.final.weights(member))
            folder.final.keep_weights(member, refit_member(member, folder.encoded_log, on_progress))


def _train_again(folder: StudyFolder, trial: FrozenTrial, on_progress: OnProgress) -> Trained:
    data = DeviceData(folder.encoded_log.dataset().without_test(), devices.best())
    return train_member(trials.member(trial), data, True, on_progress)


def _numbers(finalists: Sequence[FrozenTrial]) -> list[int]:
    return [trial.number for trial in finalists]
