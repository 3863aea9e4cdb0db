"""Making a model from trained networks, writing its folder whole or not at all, and loading it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from torch import Tensor

from autoctr import checksums
from autoctr.checksums import CHECKSUMS
from autoctr.config import FORMAT_VERSION
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import ENCODERS, REFIT, Dataset, Provenance
from autoctr.data.encode.catalog import INDEX, Catalog
from autoctr.data.encode.tables import Tables
from autoctr.errors import Damaged, UserError
from autoctr.files import replacing
from autoctr.serving import onnx
from autoctr.serving.frozen import FrozenConfig, Member, weights_file
from autoctr.serving.scorer import Scorer
from autoctr.training import devices
from autoctr.training.metrics import Judge

CONFIG = "config.yaml"
SCORING_FILES = (CONFIG, "network-*.safetensors", f"{ENCODERS}/{INDEX}", f"{ENCODERS}/[cs][0-9]*.parquet")
OWN_FILES = (*SCORING_FILES, CHECKSUMS, ENCODERS, "model.onnx", "model.onnx.data", "inputs.json", ".DS_Store")
MEND = "Export the model again, or restore the file from a copy."


@dataclass(frozen=True)
class Source:
    """The encoded data that networks were trained on."""

    folder: Path
    reading: Schema
    provenance: Provenance

    @property
    def has_refit_rows(self) -> bool:
        return (self.folder / REFIT).is_dir()

    def dataset(self, refit: bool = False) -> Dataset:
        return (Dataset.open_refit if refit else Dataset.open)(self.folder, self.provenance)

    def freeze(self, members: Sequence[Member], valid_logits: Sequence[Tensor]) -> FrozenConfig:
        """Blend and calibrate on the validation rows. The logits are from before any refit, which trains on those."""
        dataset = self.dataset()
        judge = Judge.of(dataset.arrays, dataset.rows("valid"))
        blend = sum((m.share * logits.double() for m, logits in zip(members, valid_logits)), 0 * valid_logits[0])
        calibration = judge.calibrate(blend)
        scores = {"valid": judge.scores(calibration(blend))}
        return FrozenConfig(
            networks=tuple(members), calibration=calibration, scores=scores, reading=self.reading, data=self.provenance
        )

    def tested(self, config: FrozenConfig, weights: Sequence[bytes]) -> FrozenConfig:
        """The one place where test rows are scored. Every choice has been made by then."""
        dataset = self.dataset(config.is_refit)
        scorer = Scorer(config.networks, weights, config.calibration, dataset.catalog).to(devices.best())
        scores = Judge.of(dataset.arrays, dataset.rows("test")).scores(
            scorer.logits(dataset.arrays, dataset.rows("test"))
        )
        return config.replace(scores=config.scores | {"test": scores})

    def export(self, config: FrozenConfig, weights: Sequence[bytes], output: Path, with_onnx: bool) -> None:
        check_output(output)
        dataset = self.dataset(config.is_refit)
        encoders = self.folder / REFIT / ENCODERS if config.is_refit else self.folder / ENCODERS
        catalog = dataset.catalog.replace(held_out=dataset.held_out_gaps())
        scorer = Scorer(config.networks, weights, config.calibration, catalog)
        with replacing(output) as draft:
            draft.mkdir()
            config.replace(format_version=FORMAT_VERSION).write(draft / CONFIG)
            catalog.narrowed_to(scorer.columns).save(draft / ENCODERS, encoders)
            for index, packed in enumerate(weights):
                weights_file(draft, index).write_bytes(packed)
            if with_onnx:
                onnx.export(scorer, draft)
            checksums.write(draft / CHECKSUMS)


def load(folder: Path) -> tuple[FrozenConfig, Catalog, Tables, Scorer]:
    if not (folder / CONFIG).is_file():
        raise UserError(f"{folder} is not a model folder: it has no {CONFIG}. Make one with `autoctr export`.")
    config = FrozenConfig.read(folder / CONFIG)
    if config.format_version > 1 or (folder / CHECKSUMS).exists():  # version 1 had no checksums
        files = {file for pattern in SCORING_FILES for file in folder.glob(pattern)}
        checksums.verify(folder / CHECKSUMS, f"{MEND} To train a changed config, edit a copy of it.", files)
    catalog, tables = Catalog.load(folder / ENCODERS), Tables()
    tables.read(folder / ENCODERS, catalog.table_keys)
    try:
        weights = [weights_file(folder, index).read_bytes() for index in range(len(config.networks))]
        scorer = Scorer(config.networks, weights, config.calibration, catalog)
    except (OSError, RuntimeError, SafetensorError) as error:
        raise Damaged(folder, error, MEND) from None
    if config.format_version == 1 and not all(tensor.isfinite().all() for tensor in scorer.state_dict().values()):
        raise Damaged(folder, "some weights are not numbers", MEND)
    return config, catalog, tables, scorer


def check_output(output: Path) -> None:
    """An earlier model may be replaced, even one that has lost a file, but nothing else."""
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    signs = (output / CONFIG, weights_file(output, 0), output / ENCODERS / INDEX)
    if sum(file.is_file() for file in signs) < len(signs) - 1:
        raise UserError(f"{output} exists and is not a model folder, so it was left alone. Choose another with -o.")
    own = {entry for pattern in (*OWN_FILES, f"{ENCODERS}/.DS_Store") for entry in output.glob(pattern)}
    for entry in output.rglob("*"):
        if entry not in own:
            name = str(entry.relative_to(output))
            raise UserError(f"Replacing the model in {output} would delete {name!r}. Move that, or change -o.")
