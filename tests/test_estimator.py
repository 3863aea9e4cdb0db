import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.inspection import permutation_importance
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import autoctr
from tests import helpers

ROWS = helpers.clicks(2000).drop(columns="shown_at")
X, Y = ROWS.drop(columns="click").assign(noise=np.random.default_rng(0).random(2000)), ROWS["click"]


@pytest.fixture
def classifier():
    return autoctr.CTRClassifier(
        helpers.yaml_file(helpers.BRIEF | {"recipe": {"max_epochs": 6, "learning_rate": 0.01}})
    )


def test_it_works_in_a_pipeline_and_in_cross_validation(classifier):
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.drop(columns="noise")), classifier)
    assert cross_val_score(pipeline, X, Y, cv=2, scoring="roc_auc", error_score="raise").mean() > 0.6


def test_permutation_importance_finds_what_matters(classifier):
    rows = helpers.clicks(8000).drop(columns="shown_at").assign(noise=np.random.default_rng(1).random(8000))
    labels = rows.pop("click")
    classifier.fit(rows[:2000], labels[:2000])
    held_out = rows[2000:], labels[2000:]  # on its training rows, a model gains even from noise
    result = permutation_importance(classifier, *held_out, scoring="roc_auc", n_repeats=2, random_state=0)
    found = result.importances_mean
    assert rows.columns[found.argmax()] == "user_id" and abs(found[-1]) < 0.01


def test_it_is_cloned_and_pickled_and_keeps_the_classes(classifier):
    classifier.fit(X, Y.map({0: "skip", 1: "click"}))
    again = pickle.loads(pickle.dumps(classifier))
    assert np.array_equal(again.predict_proba(X), classifier.predict_proba(X))
    assert list(again.classes_) == ["click", "skip"] and ((again.predict(X) == "click") == Y).mean() > 0.65
    with pytest.raises(NotFittedError):
        clone(classifier).predict(X)
    with pytest.raises(ValueError, match="feature names"):
        again.predict(X[X.columns[::-1]])


def test_it_takes_arrays_and_weights_and_a_column_that_tells_all(classifier):
    numbers = np.random.default_rng(0).normal(size=(1500, 3))
    labels = numbers[:, 0] > 0
    assert make_pipeline(StandardScaler(), classifier).fit(numbers, labels).score(numbers, labels) > 0.9
    weighted = classifier.fit(numbers[:, 1:], labels, sample_weight=1 + 8 * labels)
    assert weighted.predict_proba(numbers[:, 1:])[:, 1].mean() == pytest.approx(0.9, abs=0.05)


def test_without_a_config_it_searches():
    assert autoctr.CTRClassifier(space="quick", trials=1).fit(X, Y).score(X, Y) > 0.65
