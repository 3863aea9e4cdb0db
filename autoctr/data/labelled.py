"""Labelled rows as they were read, for a model to be judged on or to learn from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from autoctr.data.columns.outcomes import Outcomes
from autoctr.data.encode.channels import Channels, Columns
from autoctr.data.read.column import Column
from autoctr.errors import Damaged


@dataclass(frozen=True)
class LabelledRows:
    columns: Columns
    judging: Channels  # `label`, and maybe `weight`, `impressions`, `group` and `cluster`

    def __len__(self) -> int:
        return len(self.judging["label"])

    @property
    def outcomes(self) -> Outcomes:
        return Outcomes(self.judging["label"], self.judging.get("weight"), self.judging.get("impressions"))


class SavedColumns(Mapping[str, Column]):
    """Some rows of a log, in a folder. Each column is read only when it is asked for."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder = folder
        self._names = names

    def save(self, column: Column) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        texts_file, codes_file = self._files(column.name)
        pyarrow.parquet.write_table(pa.table({"text": column.texts}), texts_file, use_dictionary=False)
        np.save(codes_file, column.codes.astype(np.min_scalar_type(len(column.texts))))

    def __getitem__(self, name: str) -> Column:
        texts_file, codes_file = self._files(name)
        try:
            texts = pyarrow.parquet.ParquetFile(texts_file).read()["text"].combine_chunks()
            return Column(name, texts, np.load(codes_file).astype(np.int32))
        except (OSError, ValueError, EOFError, pa.ArrowException) as error:
            raise Damaged(self._folder, error) from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def _files(self, name: str) -> tuple[Path, Path]:
        index = self._names.index(name)
        return self._folder / f"{index}.parquet", self._folder / f"{index}.npy"
