"""The graph, fed by the docs' example, against `predict`."""

import json
import random
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

import autoctr
from autoctr.serving.design import Design, presets
from autoctr.serving.onnx import export
from tests import helpers
from tests.designs import random_design

SPLITS = [{"shuffle": True}, {"time": "ts"}, {"time": "ts", "refresh": "1d"}]
SITES = ["News", "Café", "ÉCOLE", "a, b", "NA", *(f"site {number}" for number in range(20))]


def draw_rows(rng, kinds, n_rows, n_users, first_day):
    """As a CSV file would spell them, with gaps in every column. Rows with more users have unseen values."""
    start = pd.Timestamp("2024-01-01") + pd.Timedelta(days=first_day)

    def items(separator, longest):
        return separator.join(str(rng.randrange(n_users)) for _ in range(rng.randrange(longest)))

    draws = {
        "user": lambda: str(rng.randrange(n_users)),
        "level": lambda: f"{rng.randrange(n_users // 10)}.0",
        "hash": lambda: str(2**62 + 2**40 * rng.randrange(n_users) + 1),
        "code": lambda: rng.choice(["V57", "E909"]) if rng.random() < 0.1 else str(rng.randrange(n_users)),
        "site": lambda: rng.choice([str, str.upper][: n_users // 30])(rng.choice(SITES)),
        "token": lambda: rng.choice("aA") + str(rng.randrange(n_users)),
        "score": lambda: f"{rng.lognormvariate(2, 3) * rng.choice([-1, 1]):.2f}",
        "flag": lambda: rng.choice(["True", "False", "1", "no"][: n_users // 15]),
        "users_met": lambda: items(" ", 4 if n_users < 50 else 50),
        "tags": lambda: "|".join(rng.sample(["x", "Y", "z", "NULL", "", f"t{rng.randrange(n_users)}"], 3)),
        "vector": lambda: json.dumps([round(rng.gauss(0, 1), 3) for _ in range(3)]),
        "signup": lambda: str((start - pd.Timedelta(days=rng.randrange(30_000))).date()),
    }
    rows = pd.DataFrame([{name: "" if rng.random() < 0.1 else draws[name]() for name in kinds} for _ in range(n_rows)])
    times = start + pd.to_timedelta([rng.randrange(20 * 86_400) for _ in range(n_rows)], "s")
    chances = [
        0.9 if (len(user) + time.day // 5 + sum(user.encode())) % 2 else 0.1 for user, time in zip(rows["user"], times)
    ]
    rows["ts"] = times.astype(str) if "signup" in kinds else times.as_unit("ms").astype("int64").astype(str)
    return rows.assign(click=[int(rng.random() < chance) for chance in chances])


def trained(design, rows, **options):
    recipe = design.recipe.replace(max_epochs=2, learning_rate=0.003, embedding_l2=0, dense_l2=0)
    design.replace(recipe=recipe).write(Path("config.yaml"))
    return autoctr.train("config.yaml", rows, "model", onnx=True, quiet=True, **options)


@pytest.mark.parametrize("seed", range(4))
def test_random_designs_and_columns_score_as_in_python(seed):
    rng = random.Random(seed)
    others = ["level", "hash", "code", "site", "token", "score", "flag", "users_met", "tags", "vector", "signup"]
    kinds = ["user", *rng.sample(others, len(others) if seed < 3 else rng.randrange(1, 8))]
    design = random_design(seed)
    if seed < 3:
        design = design.replace(encoding=design.encoding.replace(label_statistics=True, n_combinations=8, history=True))
    model = trained(design, draw_rows(rng, kinds, 1500, 40, first_day=0), **SPLITS[seed % 3])
    if seed in (1, 2):
        assert "scales" in Path("model/encoders/encoders.json").read_text()

    new = draw_rows(rng, kinds, 300, 60, first_day=18)
    new.iloc[0, :-1] = ""
    expected = model.predict(new)
    assert expected.std() > 1e-4
    for rows in (slice(0, 1), slice(1, 2), slice(None)):
        np.testing.assert_allclose(helpers.run_onnx_example(new[rows]).scores, expected[rows], atol=1e-5, rtol=0)


def test_every_part_exports():
    architectures = [Design.read(presets()[name]).architecture for name in ("non", "fgcnn", "xdeepfm", "dcn")]
    operations = {name: own for architecture in architectures for name, own in architecture.operations.items()}
    architecture = architectures[0].replace(fgcnn=architectures[1].fgcnn, operations=operations)
    model, new = trained(Design(architecture=architecture), helpers.clicks()), helpers.clicks(50, seed=1)
    np.testing.assert_allclose(helpers.run_onnx_example(new).scores, model.predict(new), atol=1e-5, rtol=0)


def test_an_updated_blend_with_external_data_takes_single_values_and_names_no_path(brief, monkeypatch):
    monkeypatch.setattr(export, "MAX_INLINE_BYTES", 0)
    rows = helpers.news().sort_values("shown_at")
    earlier, later, new = rows[:4000], rows[4200:5500], rows[5700:]
    config = autoctr.train(brief, earlier, "single", refresh="1d", quiet=True).config
    (first,) = config.networks
    second = first.replace(encoding=first.encoding.replace(history=False), share=0.3)
    config.replace(networks=(first.replace(share=0.7), second)).write(Path("blend.yaml"))
    autoctr.train("blend.yaml", earlier, "blend", quiet=True)
    Path("blend/model.onnx").touch()
    autoctr.load("blend").update(later, "model")

    model, example = autoctr.load("model"), helpers.run_onnx_example(new)
    np.testing.assert_allclose(example.scores, model.predict(new), atol=1e-5, rtol=0)
    feeds = example.feeds | {name: example.feeds[name][:1] for name in ("user", "shown_at")}
    (scores,) = onnxruntime.InferenceSession("model/model.onnx").run(None, feeds)
    one_user = new.assign(user=new["user"].iloc[0], shown_at=new["shown_at"].iloc[0])
    np.testing.assert_allclose(scores, model.predict(one_user), atol=1e-5, rtol=0)

    graph = onnx.load("model/model.onnx", load_external_data=False)
    assert {own.domain: own.version for own in graph.opset_import} == {"": 21, "ai.onnx.ml": 4}
    assert Path("model/model.onnx.data").stat().st_size > 0
    onnx.checker.check_model("model/model.onnx")
    content = Path("model/model.onnx").read_bytes()
    assert not [path for path in (sys.prefix, helpers.ROOT, Path.cwd(), ".py") if str(path).encode() in content]


def test_vocabularies_that_no_file_can_hold_are_refused(brief, monkeypatch):
    monkeypatch.setattr(export, "MAX_TEXT_BYTES", 100)
    with pytest.raises(autoctr.UserError, match="vocabularies take"):
        autoctr.train(brief, helpers.clicks(), "model", onnx=True, quiet=True)
    assert not Path("model").exists()
