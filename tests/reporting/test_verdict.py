import math
from types import SimpleNamespace

import pytest

from autoctr.reporting import verdict
from autoctr.study import leads
from autoctr.study.folder import StudyFolder
from autoctr.study.leads import Lead, Leads
from autoctr.study.results import Results
from autoctr.training.linear import LinearFitter
from autoctr.training.validation import compared_evaluator


def winner(parts=("cin",), trials=(7,), test_auc=0.8):
    networks = [SimpleNamespace(trial=trial) for trial in trials]
    return SimpleNamespace(parts=parts, networks=networks, scores={"test": SimpleNamespace(auc=test_auc)})


@pytest.mark.parametrize(
    ("config", "lead", "expected"),
    [
        (winner(), Lead(0.01, 0.002), "Yes."),
        (winner(), Lead(0.001, 0.002), "Not clearly"),
        (winner(), Lead(-0.01, 0.002), "No, it is worse."),
        (winner(), Lead(0.01, math.inf), "Not known."),
        (winner(parts=(), trials=(3, 3)), Lead(0, 0), "No, it is one."),
        (winner(parts=(), trials=(3, 4)), Lead(0.01, 0.002), "Only by blending"),
    ],
)
def test_the_answer_on_a_plain_dnn(config, lead, expected):
    assert verdict.against_plain_dnn(config, Leads(SimpleNamespace(number=3), lead, None)).in_short.startswith(expected)


@pytest.mark.parametrize(("test_auc", "expected"), [(0.81, "Yes."), (0.79, "Not shown")])
def test_a_lead_over_the_regression_must_hold_on_the_test_rows(test_auc, expected):
    baseline = SimpleNamespace(scores={"test": SimpleNamespace(auc=0.8)})
    answer = verdict.against_regression(winner(test_auc=test_auc), Lead(0.01, 0.002), baseline)
    assert answer.in_short.startswith(expected)


def test_the_operations_are_named_in_words():
    verdicts = {"cross": "helps", "mine": "helps", "lr": "no difference", "fusion": "hurts", "cin": "untested"}
    tried = {"effect": 0.01, "comparisons": [{"cut_short": True}]}
    answer = verdict.needed_operations({part: tried | {"verdict": own} for part, own in verdicts.items()})
    assert answer.in_short == "It gains from cross layers and mine."
    assert "seen with a linear term. The AUC fell with a fusion network." in answer.reasons
    assert "cut short for time" in answer.reasons and "Not tested: CIN." in answer.reasons
    assert verdict.needed_operations({"cin": {"verdict": "untested"}}).in_short == "Not known."


def test_the_leads_agree_with_those_of_the_logits(searched):
    results = Results(StudyFolder(searched.study))
    config, dataset = results.best(), results.encoded_log.dataset()
    found, evaluator, own = (
        leads.measure(results, config),
        compared_evaluator(dataset),
        results.blended_valid_logits(config),
    )
    fitter = LinearFitter(dataset)
    for lead, other in [
        (found.over_plain_dnn, results.folder.valid_logits(found.plain_dnn.number)),
        (found.over_regression, fitter.logits(fitter.best_strength()[1], "valid")),
    ]:
        assert lead.gain == pytest.approx(config.scores["valid"].auc - evaluator.auc(other), abs=1e-5)
        assert lead.margin == pytest.approx(1.96 * evaluator.paired_auc_error(own, other), rel=0.25)
