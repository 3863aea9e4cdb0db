import json
import math
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import autoctr
from autoctr.training.recipe import Design, presets
from benchmarks.trials import random_design
from tests import helpers

ROWS, NEW = helpers.clicks(), helpers.clicks(200, seed=1).assign(user_id=lambda rows: rows["user_id"] + 5)


def run_onnx(codes):
    return onnxruntime.InferenceSession("model/model.onnx").run(["score"], {"codes": codes})[0]


@pytest.mark.parametrize("name", ["non", "fgcnn", "xdeepfm", "autoint", "dcn", "dcnv2", *range(3)])
def test_onnx_runtime_matches_pytorch(name):
    design = Design.read(presets()[name]) if name in presets() else random_design(name)
    recipe = design.recipe.replace(max_epochs=4, learning_rate=0.003, embedding_l2=0, dense_l2=0)
    design.replace(recipe=recipe).write(Path("config.yaml"))
    model = autoctr.train("config.yaml", ROWS, "model", onnx=True, quiet=True)
    assert model.predict(NEW).std() > 1e-4
    for rows in (NEW[:1], NEW):
        np.testing.assert_allclose(run_onnx(model.encode(rows)), model.predict(rows), atol=1e-5, rtol=0)


def channels_by_the_manual(row, folder):
    """docs/production.md, followed with no help from the package."""
    index, channels = json.loads((folder / "encoders.json").read_text()), {}
    for e in index["columns"]:
        key, cell = e["key"], row[e["column"]]
        if e["kind"] in ("categorical", "multi"):
            known = list(pd.read_parquet(folder / f"{e.get('shares', key)}.parquet")["value"])
            text = str(cell).lower() if e["folds_case"] else str(cell)
            items = text.split(e["separator"])[-e["width"] :] if e["kind"] == "multi" else [text]
            ids = [0 if not item else known.index(item) + 2 if item in known else 1 for item in items]
            channels[f"{key}.id"] = ids + [-1] * (e.get("width", 1) - len(ids))
            continue
        if e["kind"] == "vector":
            for i, (x, mean, deviation) in enumerate(zip(cell, e["means"], e["deviations"])):
                channels[f"{key}.value{i}"] = [round(4096 * (x - mean) / deviation)]
            channels[f"{key}.bin"] = [1]
            continue
        x = cell if e["kind"] == "numeric" else cell.timestamp()
        if e["kind"] == "elapsed":
            x = row[e["event_column"]].timestamp() - x
        clipped = min(max(x, e["low"]), e["high"])
        channels[f"{key}.bin"] = [1 + sum(edge <= x for edge in e["edges"])]
        channels[f"{key}.value"] = [
            round(4096 * (math.copysign(math.log1p(abs(clipped)), clipped) - e["mean"]) / e["deviation"])
        ]
        if e["kind"] == "datetime":
            channels |= {f"{key}.hour": [cell.hour + 1], f"{key}.weekday": [cell.isoweekday()]}
    for s in index["statistics"]:
        packed = 0
        for part in s["parts"]:
            packed = packed * 2**21 + math.ceil(channels[part["channel"]][0] / part["step"])
        table = pd.read_parquet(folder / f"{s['key']}.parquet").set_index("key")
        if s["kind"] == "history":
            own = history_by_the_manual(s, table["summary"].get(packed, table["summary"][-1]), row, index["clock"])
        else:
            own = {name: table[name].get(packed, 0) for name in ("count", "rate")}
        channels |= {f"{s['key']}.{name}": [code] for name, code in own.items()}
    return channels


def history_by_the_manual(history, summary, row, clock):
    first, last, *sums = summary
    prior, scales, now = history["prior"], history["scales"], row[clock["column"]].timestamp()
    cutoff = max(clock["until"], now // clock["refresh"] * clock["refresh"])
    strength, codes = 0.5 / min(prior, 1 - prior), {}
    for place, (suffix, scale) in enumerate([("", None), *enumerate(scales)]):
        fading = math.exp((last - cutoff) / scale) if scale else 1
        negatives, positives = (fading * own for own in sums[2 * place : 2 * place + 2])
        odds = (1 + positives / (strength * prior)) / (1 + negatives / (strength * (1 - prior)))
        codes[f"count{suffix}"] = round(8 * math.log2(1 + negatives + positives))
        codes[f"rate{suffix}"] = round(24 * math.log(odds))
    for name, time in {"first": first, "last": last}.items() if scales else ():
        age = min(max(now - (time if math.isfinite(time) else cutoff), 0), 2 * scales[-1])
        codes[name] = round(8 * math.log2(1 + 8 * age / scales[0]))
    return codes


@pytest.mark.parametrize("split", [{"shuffle": True}, {"refresh": "1d"}])
def test_the_encoders_can_be_read_from_the_manual_alone(brief, split):
    def widened(rows):
        signup = pd.Timestamp("2020-01-01") + pd.to_timedelta(rows["user_id"], "D")
        return rows.assign(signup=signup, vector=[[price / 7, 0.5] for price in rows["price"]])

    rows, new = widened(helpers.clicks(3000)), widened(NEW[:25])
    new["shown_at"] += pd.Timedelta(days=60)
    rows["click"] = np.where((rows["user_id"] % 2 == 0) == (rows["country"] == "US"), rows["click"], 0)
    model = autoctr.train(brief, rows, "model", onnx=True, quiet=True, **split)
    assert "parts" in (index := Path("model/encoders/encoders.json").read_text()) and index.count('"channel"') > 2
    order, codes = dict.fromkeys(json.loads(Path("model/inputs.json").read_text())["codes"]), []
    for _, row in new.iterrows():
        channels = channels_by_the_manual(row, Path("model/encoders"))
        codes.append([code for name in order for code in channels[name]])
    np.testing.assert_allclose(run_onnx(np.array(codes, np.int32)), model.predict(new), atol=1e-5)
