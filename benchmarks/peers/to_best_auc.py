"""FuxiCTR's DCNv2 from raw files to its best validation AUC. Runs in the peers' environment.

python -m benchmarks.peers.to_best_auc FOLDER SCHEMA_JSON

It has the settings of the BARS leaderboard for Frappe. Its time ends with its best epoch, and leaves out its imports.
"""

import json
import sys
import tempfile
import time

import numpy as np
from fuxictr.preprocess import FeatureProcessor
from fuxictr.pytorch.dataloaders.npz_dataloader import NpzDataLoader

from benchmarks.peers.networks import fuxictr_model
from benchmarks.peers.raw_file import fuxictr_transform
from benchmarks.workload import Workload

JOB = Workload("dcnv2", [], d=10, dropout=0.4, cross_depth=4)
EMBEDDING_L2, MAX_EPOCHS, MAX_ITEMS = 0.05, 100, 50


def features(schema):
    """Of the kinds that autoctr infers. It has no reading of dates, so those are left out."""
    for name, spec in schema["columns"].items():
        column = {"name": name, "active": True, "dtype": "str", "type": "categorical"}
        if spec["kind"] == "categorical":
            yield column
        elif spec["kind"] == "numeric":
            yield column | {"dtype": "float", "type": "numeric", "normalizer": "StandardScaler"}
        elif spec["kind"] == "multi":
            yield column | {"type": "sequence", "splitter": spec["separator"], "max_len": MAX_ITEMS}


def main(folder, schema, scratch):
    start = time.perf_counter()
    processor = FeatureProcessor(list(features(schema)), {"name": schema["label"], "dtype": "float"}, "rows", scratch)
    processor.fit(processor.preprocess(processor.read_data(f"{folder}/train.csv")))
    loaders = {}
    for role in ("train", "valid"):
        arrays = fuxictr_transform(processor, f"{folder}/{role}.csv")
        np.savez(f"{scratch}/{role}.npz", **{name: np.array(list(own)) for name, own in arrays.items()})
        loaders[role] = NpzDataLoader(
            processor.feature_map, f"{scratch}/{role}.npz", JOB.batch_size, shuffle=role == "train", num_workers=0
        )
    model, _ = fuxictr_model(JOB, scratch, processor.feature_map, embedding_regularizer=EMBEDDING_L2)
    checks, stop_early = [], model.checkpoint_and_earlystop

    def note(logs):
        checks.append({"auc": logs["AUC"], "seconds": time.perf_counter() - start})
        stop_early(logs)

    model.checkpoint_and_earlystop = note
    model.fit(loaders["train"], MAX_EPOCHS, loaders["valid"])
    print(json.dumps(max(checks, key=lambda check: check["auc"])))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1], json.loads(sys.argv[2]), temporary)
