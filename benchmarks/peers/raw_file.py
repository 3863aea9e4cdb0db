"""The peers' ways from a raw Criteo-shaped CSV to arrays and to scores: raw_file.py METHOD FILE

Imports are not timed, and nothing is written but the scores.
"""

import json
import sys
import tempfile
import time
from functools import partial

import numpy as np
import pandas as pd
import torch
from fuxictr.preprocess import FeatureProcessor
from sklearn.preprocessing import LabelEncoder, MinMaxScaler

from benchmarks.criteo_shaped import CATEGORICAL, NUMERIC
from benchmarks.peers.networks import fuxictr_model
from benchmarks.workload import Workload


def pandas_encode(file, folder):
    """As in the examples of DeepCTR-Torch and torch-rechub."""
    rows = pd.read_csv(file)
    for name in CATEGORICAL:
        rows[name] = LabelEncoder().fit_transform(rows[name].fillna("-1"))
    rows[NUMERIC] = MinMaxScaler().fit_transform(rows[NUMERIC].fillna(0))


def fuxictr_fit(file, folder):
    columns = [
        {"name": NUMERIC, "active": True, "dtype": "float", "type": "numeric", "normalizer": "StandardScaler"},
        {"name": CATEGORICAL, "active": True, "dtype": "str", "type": "categorical"},
    ]
    processor = FeatureProcessor(columns, {"name": "label", "dtype": "float"}, "rows", folder)
    processor.fit(processor.preprocess(processor.read_data(file)), min_categr_count=2)
    return processor


def fuxictr_transform(processor, file):
    """Its own steps, without the Ray job and the Parquet file that `build_dataset` wraps around them."""
    rows = processor.preprocess(processor.read_data(file)).collect()
    return processor.transform({name: rows[name].to_numpy() for name in rows.columns})


def fuxictr_encode(file, folder):
    fuxictr_transform(fuxictr_fit(file, folder), file)


def fuxictr_predictor(training_file, folder):
    processor = fuxictr_fit(training_file, folder)
    model = fuxictr_model(Workload("dnn", [], 16), folder, processor.feature_map)[0].eval()

    def predict(file):
        arrays = fuxictr_transform(processor, file)
        parts = zip(*(torch.tensor(np.asarray(array)).split(4096) for array in arrays.values()))
        with torch.no_grad():
            scores = torch.cat([model(dict(zip(arrays, part)))["y_pred"] for part in parts])
        pd.DataFrame({"score": scores[:, 0].cpu().numpy()}).to_csv(f"{folder}/scores.csv", index=False)

    return predict


if __name__ == "__main__":
    method, *training_file, file = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        encoders = {"pandas": pandas_encode, "FuxiCTR": fuxictr_encode}
        work = (
            partial(encoders[method], folder=folder)
            if method in encoders
            else fuxictr_predictor(*training_file, folder)
        )
        start = time.perf_counter()
        work(file)
        print(json.dumps(time.perf_counter() - start))
