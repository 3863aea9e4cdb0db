"""What all encoders share. Each turns a column into named arrays of small integers, its channels."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np

from autoctr.config import Config
from autoctr.data.encode.tables import Key, LookupTables
from autoctr.data.read.column import Column

# The codes in a channel of ids.
PADDING = -1  # after a list's last item
MISSING = 0
UNSEEN = 1
FIRST_ID = 2

Channels = dict[str, np.ndarray]
Columns = Mapping[str, Column]


def key_of(channel: str) -> str:
    """A channel is named for the key of its encoder or statistic, and for what it holds: c3.id, s0.rate."""
    return channel.partition(".")[0]


class Encoder(Config):
    """`fit` learns from training rows. `encode` only applies that, to each row by itself."""

    key: Key
    column: str

    @property
    def needed_columns(self) -> list[str]:
        return [self.column]

    def encode(self, columns: Columns, tables: LookupTables) -> Channels:
        return self.encode_all([self], columns, tables)

    @classmethod
    def encode_all(cls, encoders: Sequence[Self], columns: Columns, tables: LookupTables) -> Channels:
        """The channels of several encoders of this kind, which share the cost of each call."""
        raise NotImplementedError
