"""From a study's trials to frozen configs and model folders."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from optuna.trial import FrozenTrial, TrialState

from autoctr.data.read.table import OnProgress
from autoctr.errors import Damaged, UserError
from autoctr.metrics import Calibration, Evaluator
from autoctr.serving.contents import check_output
from autoctr.serving.frozen import FrozenConfig, Member
from autoctr.serving.scorer import Scorer
from autoctr.study import linear_scores, refresh, trials, winner
from autoctr.study.folder import StudyFolder
from autoctr.study.linear_scores import LinearScores
from autoctr.study.restoring import train_again
from autoctr.study.standing import Standing, numbers
from autoctr.training.encoded_log import EncodedLog
from autoctr.training.validation import compared_evaluator

CHECKED_ROWS = 20_000  # any of them would show wrong weights, and these take a moment
LOGIT_TOLERANCE = 0.01  # for another processor's order of sums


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
                if numbers(Standing(self.trials).finalists) == numbers(self.finalists):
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
        return self.trials[self.lineup.networks[0].trial_number] if self.lineup else self.best_single

    def frozen(self, members: Sequence[Member]) -> FrozenConfig:
        return self.encoded_log.freeze(members, [self._valid_logits_of(member) for member in members])

    def blended_valid_logits(self, config: FrozenConfig) -> torch.Tensor:
        """From before any refit, and not calibrated."""
        return torch.stack([member.share * self._valid_logits_of(member) for member in config.networks]).sum(0)

    def _valid_logits_of(self, member: Member) -> torch.Tensor:
        number = member.trial_number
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
    def linear_scores(self) -> LinearScores | None:
        return linear_scores.read(self.folder)

    def weights(self, config: FrozenConfig) -> list[bytes]:
        if config.is_refit:
            return [self.folder.final.read_weights(member) for member in config.networks]
        return [self.folder.read_weights(member.trial_number) for member in config.networks]

    def export(
        self, output: Path, number: int | None, ensemble: bool, with_onnx: bool, on_progress: OnProgress
    ) -> FrozenConfig:
        """The winner and the ensemble get test scores. Other trials don't, so that they can't be shopped among."""
        check_output(output)
        self.folder.verify_data()
        if ensemble and number is not None:
            raise UserError("Pass --trial or --ensemble, not both.")
        if number is not None:
            config, weights = self._one_trial(number, on_progress)
        else:
            config = self.frozen(self._ensemble()) if ensemble else self.best()
            weights = self._checked_weights(config)
        with_test_scores = number is None
        return self.encoded_log.export(config, weights, output, with_onnx, with_test_scores, on_progress)

    def _ensemble(self) -> list[Member]:
        shares = winner.blend(*self._validation(self.finalists)).tolist()
        return [trials.member(trial).replace(share=share) for trial, share in zip(self.finalists, shares) if share]

    def _one_trial(self, number: int, on_progress: OnProgress) -> tuple[FrozenConfig, list[bytes]]:
        """Only a finalist's weights are kept, so any other trial is trained again."""
        if not 0 <= number < len(self.trials) or self.trials[number].state != TrialState.COMPLETE:
            raise UserError(f"The study has no completed trial {number}. Choose one that was not pruned.")
        trial = self.trials[number]
        if number in numbers(self.finalists):
            config = self.frozen([trials.member(trial)])
            return config, self._checked_weights(config)
        trained = train_again(self.folder, trial, on_progress)
        return self.encoded_log.freeze([trials.member(trial)], [trained.logits]), [trained.weights]

    def _checked_weights(self, config: FrozenConfig) -> list[bytes]:
        weights = self.weights(config)
        if not config.is_refit:
            self._check_scores(config, weights)
        return weights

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
        evaluator = compared_evaluator(self.encoded_log.dataset())
        logits = torch.stack([self.valid_logits[trial.number][: evaluator.n_rows] for trial in finalists])
        return logits, evaluator


def keep_best_current(folder: StudyFolder, known: Sequence[FrozenTrial]) -> None:
    """Write best.yaml, then drop the weights that no export can need. For the process that holds the folder's lock."""
    results = Results(folder, known)
    if results.finalists:
        results.best().write(folder.best)
    lineups = [lineup for lineup in (results.lineup, folder.final.planned) if lineup]
    in_winner = [member.trial_number for lineup in lineups for member in lineup.networks]
    folder.drop_weights_except({*numbers(results.finalists), *in_winner})
