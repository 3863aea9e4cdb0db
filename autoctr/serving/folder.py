"""Making a model from trained networks, and writing its folder whole or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torch import Tensor

from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import ENCODERS, Dataset, Provenance
from autoctr.errors import UserError
from autoctr.files import replacing
from autoctr.serving import onnx
from autoctr.serving.frozen import FrozenConfig, Member, weights_file
from autoctr.serving.scorer import Scorer
from autoctr.training import devices
from autoctr.training.metrics import Judge

CONFIG = "config.yaml"
OWN_FILES = (CONFIG, ENCODERS, "network-*.safetensors", "model.onnx*", "inputs.json", ".DS_Store")


@dataclass(frozen=True)
class Source:
    """The encoded data that networks were trained on."""

    folder: Path
    reading: Schema
    provenance: Provenance

    def dataset(self) -> Dataset:
        return Dataset.open(self.folder, self.provenance)

    def freeze(self, members: Sequence[Member], valid_logits: Sequence[Tensor]) -> FrozenConfig:
        """Blend and calibrate on the validation rows."""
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
        dataset = self.dataset()
        scorer = Scorer(config.networks, weights, config.calibration, dataset.catalog).to(devices.best())
        scores = Judge.of(dataset.arrays, dataset.rows("test")).scores(
            scorer.logits(dataset.arrays, dataset.rows("test"))
        )
        return config.replace(scores=config.scores | {"test": scores})

    def export(self, config: FrozenConfig, weights: Sequence[bytes], output: Path, with_onnx: bool) -> None:
        check_output(output)
        catalog = self.dataset().catalog
        scorer = Scorer(config.networks, weights, config.calibration, catalog)
        with replacing(output) as draft:
            draft.mkdir()
            config.write(draft / CONFIG)
            catalog.narrowed_to(scorer.columns).save(draft / ENCODERS, self.folder / ENCODERS)
            for index, packed in enumerate(weights):
                weights_file(draft, index).write_bytes(packed)
            if with_onnx:
                onnx.export(scorer, draft)


def check_output(output: Path) -> None:
    """An earlier model may be replaced, but nothing else."""
    if not output.exists() or (output.is_dir() and not any(output.iterdir())):
        return
    if not (weights_file(output, 0).is_file() and (output / CONFIG).is_file()):
        raise UserError(f"{output} exists and is not a model folder, so it was left alone. Choose another with -o.")
    for entry in output.iterdir():
        if not any(map(entry.match, OWN_FILES)):
            raise UserError(f"Replacing the model in {output} would delete {entry.name!r}. Move that, or change -o.")
