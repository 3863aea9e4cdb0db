"""From a raw, synthetic, Criteo-shaped file to encoded arrays and to scores, beside the peers."""

import subprocess
import sys

import autoctr
from autoctr.files import scratch_folder
from autoctr.serving.design import Design
from benchmarks import common, criteo_shaped
from tests.designs import encoded

DNN = {"architecture": {"d_embedding": 16, "dnn": {"depth": 3, "width": 400}}, "recipe": {"max_epochs": 0.2}}


def encoding(scratch, python):
    file = criteo_shaped.write(scratch / "2m.csv", 2_000_000)
    common.header("Encoding 2 M rows", "Seconds")
    for name, n_combinations in (("autoctr", None), ("autoctr, with label statistics and 16 combinations", 16)):
        common.row(name, f"{common.timed(encoded, file, scratch / str(n_combinations), n_combinations)[1]:.1f}")
    for name, method in (("pandas and LabelEncoder", "pandas"), ("FuxiCTR", "FuxiCTR")):
        common.row(name, f"{common.call(python, 'benchmarks.peers.raw_file', method, file):.1f}")


def scoring(scratch, python):
    train, file = criteo_shaped.write(scratch / "train.csv", 500_000), criteo_shaped.write(scratch / "1m.csv", 10**6, 1)
    Design.parse(DNN).write(scratch / "dnn.yaml")
    model = autoctr.train(scratch / "dnn.yaml", train, scratch / "model", quiet=True)
    command = [
        sys.executable,
        "-m",
        "autoctr",
        "predict",
        scratch / "model",
        "--dataset",
        file,
        "-o",
        scratch / "out.csv",
    ]
    timings = {
        "autoctr, a loaded model": common.timed(model.write_scores, file, scratch / "out.csv")[1],
        "`autoctr predict`, with start-up": common.timed(subprocess.check_output, command)[1],
        "FuxiCTR, a loaded model": common.call(python, "benchmarks.peers.raw_file", "predict", train, file),
    }
    common.header("Scoring 1 M raw rows", "Seconds")
    for name, seconds in timings.items():
        common.row(name, f"{seconds:.1f}")


if __name__ == "__main__":
    with scratch_folder() as scratch:
        encoding(scratch, common.peers_python())
        print()
        scoring(scratch, common.peers_python())
