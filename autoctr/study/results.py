"""From a study's trials to frozen configs and model folders."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import torch
from optuna.trial import FrozenTrial, TrialState

from autoctr.data.read.table import OnProgress
from autoctr.errors import UserError
from autoctr.serving.folder import check_output
from autoctr.serving.frozen import FrozenConfig
from autoctr.serving.retrain import train_member
from autoctr.study import trials, winner
from autoctr.study.folder import StudyFolder
from autoctr.training import devices
from autoctr.training.feed import Store
from autoctr.training.metrics import Judge


class Results:
    """A study's trials at one moment. Everything here follows from them alone, so a resume changes nothing."""

    def __init__(self, folder: StudyFolder, known: Sequence[FrozenTrial] | None = None) -> None:
        self.folder = folder
        self.trials = trials.read(folder) if known is None else known
        self.valid_logits = {}
        for trial in winner.finalists(self.trials):
            with suppress(FileNotFoundError):  # a running search may just have dropped it
                self.valid_logits[trial.number] = folder.valid_logits(trial.number)
        self.finalists = [self.trials[number] for number in self.valid_logits]

    @cached_property
    def winner(self) -> FrozenTrial:
        return self.finalists[winner.choose(*self._evidence())]

    def frozen(self, shares: dict[int, float] | None = None) -> FrozenConfig:
        shares = shares or {self.winner.number: 1.0}
        members = [trials.member(self.trials[number]).replace(share=share) for number, share in shares.items()]
        return self.folder.source.freeze(members, [self.valid_logits[number] for number in shares])

    def best(self) -> FrozenConfig:
        """The winner's config, with its test scores if a finished search has recorded them."""
        if self.folder.best.exists():
            config = FrozenConfig.read(self.folder.best)
            if config.networks == (trials.member(self.winner),):
                return config
        return self.frozen()

    def weights(self, config: FrozenConfig) -> list[bytes]:
        return [self.folder.weights(member.trial or 0).read_bytes() for member in config.networks]

    def export(
        self, output: Path, number: int | None, ensemble: bool, with_onnx: bool, on_progress: OnProgress
    ) -> FrozenConfig:
        """The winner and the ensemble get test scores. Other trials don't, so that they can't be shopped among."""
        check_output(output)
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
            trained = train_member(member, Store(source.dataset().without_test(), devices.best()), True, on_progress)
            config, weights = source.freeze([member], [trained.logits]), [trained.weights]
        if number is None and "test" not in config.scores:
            config = source.tested(config, weights)
        source.export(config, weights, output, with_onnx)
        return config

    def _evidence(self) -> tuple[torch.Tensor, Judge]:
        if not self.finalists:
            raise UserError(f"The study in {self.folder.path} has no completed trial yet. Let the search run longer.")
        dataset = self.folder.source.dataset()
        rows = dataset.rows("valid")[: winner.MAX_ROWS]
        return torch.stack([logits[: len(rows)] for logits in self.valid_logits.values()]), Judge.of(
            dataset.arrays, rows
        )
