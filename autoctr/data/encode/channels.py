"""What all encoders share. Each turns a column into named arrays of small integers, its channels."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from autoctr.config import Config
from autoctr.data.encode.tables import Key, Tables
from autoctr.data.read.column import Column

MISSING, UNSEEN, FIRST_ID, PADDING = 0, 1, 2, -1

Channels = dict[str, np.ndarray]
Columns = Mapping[str, Column]


class Encoder(Config):
    """`fit` learns from training rows. `encode` only applies that, to each row by itself."""

    key: Key
    column: str

    @property
    def needed_columns(self) -> list[str]:
        return [self.column]

    def encode(self, columns: Columns, tables: Tables) -> Channels:
        return self.encode_all([self], columns, tables)

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: Tables) -> Channels:
        """The channels of several encoders of this kind, which share the cost of each call."""
        raise NotImplementedError
