"""All that a model folder holds: in memory, written whole or not at all, and read again."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from safetensors import SafetensorError

from autoctr import checksums
from autoctr.checksums import CHECKSUMS
from autoctr.config import FORMAT_VERSION
from autoctr.data.dataset import ENCODERS
from autoctr.data.encode.catalog import INDEX, Catalog
from autoctr.data.encode.rows import RowEncoder
from autoctr.data.encode.tables import LookupTables
from autoctr.errors import Damaged, UserError
from autoctr.files import replacing
from autoctr.serving import onnx
from autoctr.serving.frozen import FrozenConfig, weights_file
from autoctr.serving.scorer import Scorer

CONFIG = "config.yaml"
SCORING_FILES = (CONFIG, "network-*.safetensors", f"{ENCODERS}/{INDEX}", f"{ENCODERS}/[chst][0-9]*.parquet")
OWN_FILES = (*SCORING_FILES, CHECKSUMS, ENCODERS, onnx.GRAPH, onnx.GRAPH_DATA, onnx.INPUTS, ".DS_Store")
MEND = "Export the model again, or restore the file from a copy."


@dataclass(frozen=True)
class Contents:
    config: FrozenConfig
    catalog: Catalog
    tables: LookupTables
    weights: list[bytes]  # each network's, as safetensors

    @cached_property
    def scorer(self) -> Scorer:
        return self.new_scorer()

    def new_scorer(self) -> Scorer:
        return Scorer(self.config.networks, self.weights, self.config.calibration, self.catalog)

    def write(self, output: Path, with_onnx: bool) -> None:
        check_output(output)
        with replacing(output) as draft:
            draft.mkdir()
            self.config.replace(format_version=FORMAT_VERSION).write(draft / CONFIG)
            self.catalog.save(draft / ENCODERS, self.tables)
            for index, packed in enumerate(self.weights):
                weights_file(draft, index).write_bytes(packed)
            if with_onnx:
                self._write_onnx(draft)
            checksums.write(draft / CHECKSUMS)

    def _write_onnx(self, folder: Path) -> None:
        onnx.check_installed()
        from autoctr.serving.onnx.export import export

        export(RowEncoder(self.catalog, self.tables), self.new_scorer(), folder)

    @classmethod
    def read(cls, folder: Path) -> "Contents":
        if not (folder / CONFIG).is_file():
            raise UserError(f"{folder} is not a model folder: it has no {CONFIG}. Make one with `autoctr export`.")
        config = FrozenConfig.read(folder / CONFIG)
        if config.format_version > 1 or (folder / CHECKSUMS).exists():  # version 1 had no checksums
            files = {file for pattern in SCORING_FILES for file in folder.glob(pattern)}
            checksums.verify(folder / CHECKSUMS, f"{MEND} To train a changed config, edit a copy of it.", files)
        catalog = Catalog.load(folder / ENCODERS)
        tables = LookupTables()
        tables.read(folder / ENCODERS, catalog.table_keys)
        try:
            weights = [weights_file(folder, index).read_bytes() for index in range(len(config.networks))]
            contents = cls(config, catalog, tables, weights)
            tensors = contents.scorer.state_dict().values()
        except (OSError, RuntimeError, SafetensorError) as error:
            raise Damaged(folder, error, MEND) from None
        if config.format_version == 1 and not all(tensor.isfinite().all() for tensor in tensors):
            raise Damaged(folder, "some weights are not numbers", MEND)
        return contents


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
