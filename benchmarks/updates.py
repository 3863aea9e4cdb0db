"""Daily updates beside training on all rows anew each day, over the last days of a folder's past.csv and future.csv.

Both start from one model, and score each day before they learn it. The times are those of the commands.
"""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

import autoctr
from autoctr.data.columns.times import DAY
from autoctr.data.read.column import Column
from autoctr.data.split import event_time
from autoctr.files import scratch_folder
from autoctr.metrics import Evaluator
from autoctr.serving.frozen import FrozenConfig
from benchmarks import common


def read(folder, reading):
    """The rows as text, their labels and their days."""
    parts = [pd.read_csv(folder / name, dtype=str, keep_default_na=False) for name in ("past.csv", "future.csv")]
    rows = pd.concat(parts, ignore_index=True)
    column = Column.of(reading.time, pa.array(rows[reading.time].tolist()))
    days = event_time.read(column, reading.columns[reading.time].time_format) // DAY
    return rows, (rows[reading.label.column].str.lower() == reading.label.positive).to_numpy(), days


def compare(folder, config, n_days, scratch):
    rows, labels, days = read(folder, FrozenConfig.read(config).reading)
    scored_days = np.unique(days)[-n_days:]
    all_rows, new_rows = scratch / "all.csv", scratch / "new.csv"
    retrain = ["train", "--config", config, "--dataset", all_rows, "--refresh", "1d", "-o"]
    rows[days < scored_days[0]].to_csv(all_rows, index=False)
    common.autoctr(*retrain, scratch / "updated")
    commands = {
        "updated": ["update", scratch / "updated", "--dataset", new_rows, "-o"],
        "retrained": retrain,
    }
    first = autoctr.load(scratch / "updated")
    scores = {name: [] for name in ("never updated", *commands)}
    seconds = {name: [] for name in commands}
    for learnt, scored in pairwise(scored_days):
        rows[days == learnt].to_csv(new_rows, index=False)
        rows[days <= learnt].to_csv(all_rows, index=False)
        scores["never updated"].append(first.predict(rows[days == scored]))
        for name, command in commands.items():
            seconds[name].append(common.timed(common.autoctr, *command, scratch / name)[1])
            scores[name].append(autoctr.load(scratch / name).predict(rows[days == scored]))

    evaluator = Evaluator(torch.tensor(np.concatenate([labels[days == day] for day in scored_days[1:]])))
    common.header("Model", "AUC", "Log loss", "Predicted ÷ real clicks", "Seconds a day")
    for name, own in scores.items():
        found = evaluator.scores(torch.tensor(np.concatenate(own)).logit())
        time = f"{np.mean(seconds[name]):.1f}" if name in seconds else ""
        common.row(
            name.capitalize(), f"{found.auc:.4f}", f"{found.logloss:.4f}", f"{found.calibration_ratio:.2f}", time
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("config", type=Path, help="a frozen config, from a search of that log")
    parser.add_argument("--days", type=int, default=4, help="how many are scored")
    arguments = parser.parse_args()
    with scratch_folder() as scratch:
        compare(arguments.folder.resolve(), arguments.config.resolve(), arguments.days + 1, scratch)
