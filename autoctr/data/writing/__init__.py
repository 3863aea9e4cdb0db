"""Fitting a log's encoders, and writing its rows as a data set's folder."""

from pathlib import Path

import numpy as np

from autoctr import memory
from autoctr.data.dataset import REFIT
from autoctr.data.log import ClickLog
from autoctr.data.read.table import OnProgress
from autoctr.data.writing.rows import RowWriter, WantedEncodings
from autoctr.data.writing.timed import TimedRowWriter

__all__ = ["WantedEncodings", "encode"]


def encode(
    log: ClickLog, folder: Path, seed: int, wanted: WantedEncodings, on_progress: OnProgress, with_refit: bool = False
) -> None:
    """Fit the encoders on the training rows, and write all rows.

    `with_refit` writes them a second time, by encoders that are fitted on the training and validation rows together.
    """
    writer = TimedRowWriter if log.schema.time else RowWriter
    rows = log.split.rows
    held_out = {role: rows[role] for role in ("valid", "test")}
    catalog = writer(log, rows["train"], held_out, folder, seed, on_progress).write(wanted)
    if with_refit:
        both = np.concatenate([rows["train"], rows["valid"]])
        writer(log, both, {"test": rows["test"]}, folder / REFIT, seed, on_progress).write(catalog)
    log.table.close()
    memory.release_freed()
