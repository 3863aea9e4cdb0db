"""From networks that were trained on encoded data to a calibrated, tested and exported model."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from autoctr import devices, memory
from autoctr.config import rounded
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import ENCODERS, JUDGING_ARRAYS, REFIT, Dataset, Provenance, Role, saved_columns
from autoctr.data.encode import updating
from autoctr.data.encode.fields import make_fields
from autoctr.data.encode.tables import LookupTables
from autoctr.data.labelled import LabelledRows
from autoctr.data.read.table import OnProgress
from autoctr.metrics import Evaluator
from autoctr.serving.contents import Contents, check_output
from autoctr.serving.frozen import Coverage, FrozenConfig, Member
from autoctr.serving.inputs import layout
from autoctr.training import update
from autoctr.training.calibration import calibrate


@dataclass(frozen=True)
class EncodedLog:
    """The encoded data that networks were trained on."""

    folder: Path
    reading: Schema
    provenance: Provenance
    max_params: int | None = None
    _opened: dict[bool, Dataset] = field(default_factory=dict, init=False, repr=False, compare=False)

    @property
    def has_refit_rows(self) -> bool:
        return (self.folder / REFIT).is_dir()

    @property
    def later_roles(self) -> list[Role]:
        """The held-out parts that an exported model learns in the end. Test rows that the user gave are never one."""
        if not (self.folder / "valid").is_dir():  # only a timed log has its parts saved as they were read
            return []
        return ["valid", "test"] if "test" in self.provenance.cut_roles else ["valid"]

    def dataset(self, refit: bool = False) -> Dataset:
        if refit not in self._opened:
            open_dataset = Dataset.open_refit if refit else Dataset.open
            self._opened[refit] = open_dataset(self.folder, self.provenance)
        return self._opened[refit]

    def later_rows(self, role: Role) -> LabelledRows:
        dataset = self.dataset()
        rows = dataset.rows(role)
        names = [name for name in JUDGING_ARRAYS if name in dataset.arrays]
        judging = {name: np.array(dataset.arrays[name][rows.start : rows.stop]) for name in names}
        return LabelledRows(saved_columns(self.folder, role, self.reading), judging)

    def freeze(self, members: Sequence[Member], valid_logits: Sequence[Tensor]) -> FrozenConfig:
        """Blend and calibrate on the validation rows. The logits are from before any refit, which trains on those."""
        dataset = self.dataset()
        evaluator = Evaluator.of(dataset.arrays, dataset.rows("valid"))
        members = [member.replace(share=rounded(member.share)) for member in members]
        blend = torch.zeros(len(valid_logits[0]), dtype=torch.float64)
        for member, logits in zip(members, valid_logits):
            blend += member.share * logits.double()
        calibration = calibrate(evaluator, blend).rounded()
        return FrozenConfig(
            networks=tuple(members),
            calibration=calibration,
            scores={"valid": evaluator.scores(calibration(blend))},
            covers=Coverage.of(self.provenance, ["train", *self.later_roles]) if self.later_roles else None,
            max_params=self.max_params if self.later_roles else None,
            reading=self.reading,
            data=self.provenance,
        )

    def tested(self, config: FrozenConfig, weights: Sequence[bytes], on_progress: OnProgress) -> FrozenConfig:
        """The one place where test rows are scored. Every choice has been made by then."""
        return self._tested(self._before_test_rows(config, weights, on_progress), config)

    def export(
        self,
        config: FrozenConfig,
        weights: Sequence[bytes],
        output: Path,
        with_onnx: bool,
        with_test_scores: bool,
        on_progress: OnProgress,
    ) -> FrozenConfig:
        check_output(output)
        model = self._before_test_rows(config, weights, on_progress)
        if with_test_scores and "test" not in config.scores:
            config = self._tested(model, config)
        if "test" in self.later_roles:
            counted = update.count(model, self.later_rows("test"), on_progress)
            del model  # of a large log, its tables and weights take gigabytes
            model = update.learn(counted, on_progress).model
        config = config.replace(calibration=model.config.calibration)
        if config.covers and (clock := model.catalog.clock):
            config = config.replace(covers=config.covers.replace(last=clock.describe(clock.until)))
        replace(model, config=config).write(output, with_onnx)
        return config

    def _before_test_rows(self, config: FrozenConfig, weights: Sequence[bytes], on_progress: OnProgress) -> Contents:
        if not self.later_roles or config.is_refit:
            return self._as_trained(config, weights)
        counted = update.count(self._as_trained(config, weights), self.later_rows("valid"), on_progress)
        return update.learn(counted, on_progress).model

    def _as_trained(self, config: FrozenConfig, weights: Sequence[bytes]) -> Contents:
        dataset = self.dataset(config.is_refit)
        fields = [own for member in config.networks for own in make_fields(dataset.catalog, member.encoding)]
        catalog = dataset.catalog.narrowed_to(layout(fields))
        tables = LookupTables()
        folder = self.folder / REFIT if config.is_refit else self.folder
        tables.read(folder / ENCODERS, catalog.table_keys)
        return Contents(config, catalog.replace(held_out=dataset.held_out_gaps()), tables, list(weights))

    def _tested(self, model: Contents, config: FrozenConfig) -> FrozenConfig:
        if self.later_roles:
            memory.release_freed()
            later = self.later_rows("test")
            arrays = updating.replay(model.catalog, model.tables, later).channels | later.judging
            rows = range(len(later))
        else:
            dataset = self.dataset(config.is_refit)
            arrays = dataset.arrays
            rows = dataset.rows("test")
        logits = model.new_scorer().to(devices.best()).logits(arrays, rows)
        return config.replace(scores=config.scores | {"test": Evaluator.of(arrays, rows).scores(logits)})
