"""What a release wrote must open in every later one. The fixtures hold synthetic rows, and are never rewritten."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import autoctr
from autoctr.config import FORMAT_VERSION
from tests import helpers


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), autouse=True)
def _released(request, _in_own_folder):
    shutil.copytree(helpers.ROOT / f"tests/fixtures/format-{request.param}", Path(), dirs_exist_ok=True)


def assert_scores_as_released(model):
    np.testing.assert_allclose(model.predict("clicks.csv"), pd.read_csv("scores.csv")["score"], atol=1e-5)


def test_a_model_scores_as_it_did():
    assert_scores_as_released(autoctr.load("model"))


def test_a_config_trains():
    model = autoctr.train("model/config.yaml", "clicks.csv", "again", quiet=True)
    # Another processor or torch rounds otherwise, so the weights are not the same to the last bit.
    assert np.corrcoef(model.predict("clicks.csv"), pd.read_csv("scores.csv")["score"])[0, 1] > 0.99


def test_a_study_exports_reports_and_resumes():
    study = autoctr.open_study("study")
    before = study.trials
    assert_scores_as_released(study.export("exported"))
    assert study.report().exists()
    helpers.search("clicks.csv", "study", "--space", "space.yaml", "--trials", len(before) + 1)
    assert list(study.trials["valid_auc"][:-1]) == list(before["valid_auc"])


def test_a_newer_study_is_refused():
    Path("study/study.yaml").write_text(f"format_version: {FORMAT_VERSION + 1}")
    with pytest.raises(autoctr.UserError, match="Upgrade autoctr"):
        autoctr.open_study("study")
