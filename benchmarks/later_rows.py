"""The printed test score beside that of later rows, on folders that hold past.csv and future.csv."""

import argparse
from pathlib import Path

import autoctr
from autoctr.files import scratch_folder
from benchmarks import common


def compare(folder, flags, scratch):
    search = ["search", "--dataset", folder / "past.csv", "--study", scratch / "study", *flags]
    found, seconds = common.timed(common.autoctr, *search)
    model = autoctr.open_study(scratch / "study").export(scratch / "model")
    later = model.evaluate(folder / "future.csv").scores
    common.row(
        folder.name,
        found["time"],
        f"{found['test_auc']:.4f}",
        f"{later.auc:.4f}",
        f"{found['test_auc'] - later.auc:+.4f}",
        f"{later.calibration_ratio:.2f}",
        f"{seconds:.0f}",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `autoctr search`.")
    parser.add_argument("folders", nargs="+", type=Path)
    arguments, flags = parser.parse_known_args()
    common.header("Log", "Split by", "Printed test AUC", "On the future", "Gap", "Predicted ÷ real clicks", "Seconds")
    for folder in arguments.folders:
        with scratch_folder() as scratch:
            compare(folder.resolve(), flags, scratch)
