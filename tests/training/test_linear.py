import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression

from autoctr.data.columns.schema import Overrides
from autoctr.training.linear import LinearFitter
from tests import helpers
from tests.designs import encoded


@pytest.mark.parametrize("strength", [1.0, 30.0])
def test_the_logistic_regression_is_scikit_learns(strength, tmp_path):
    rows = helpers.clicks(3000).assign(w=lambda rows: 1 + rows.index % 3)
    fitter = LinearFitter(encoded(rows, tmp_path / "data", overrides=Overrides(weight="w")))
    ids, _, labels, weights = (part.numpy() for part in fitter._feed.read(fitter._dataset.rows("train")))
    owners = np.arange(len(ids)).repeat(ids.shape[1])
    design = scipy.sparse.csr_array((np.ones(ids.size), (owners, ids.ravel())))[:, 1:]  # without the padding
    theirs = LogisticRegression(alpha=strength * weights.mean(), tol=1e-8, max_iter=1000).fit(design, labels, weights)
    logits = fitter.logits(fitter.fit(strength), "train")
    np.testing.assert_allclose(logits, theirs.decision_function(design), atol=0.03)
