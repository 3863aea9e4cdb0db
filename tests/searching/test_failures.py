"""Trials that go wrong, by way of a user's own operation and the Python interface."""

import os
import signal
import sys
from pathlib import Path
from typing import Literal

import pytest

import autoctr
from autoctr.model import operations
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from tests import helpers


class Fragile(autoctr.Operation):
    class Settings(autoctr.Config):
        fault: Literal["none", "memory", "crash", "nan"] = "none"

    def __init__(self, settings, n_fields, d):
        super().__init__(settings, n_fields, d)
        self.fault, self.d_out = settings.fault, d

    def forward(self, fields):
        fault = self.fault if self.training else "none"
        if fault == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "memory":
            fields.new_empty(2**60)
        return fields.amax(1) * (float("nan") if fault == "nan" else 1)


@pytest.fixture(autouse=True)
def _registered():
    autoctr.register_operation("fragile", Fragile)
    yield
    del operations.REGISTRY["fragile"]


def space(*faults):
    def having(fault):
        return {"architecture": helpers.BRIEF["architecture"] | {"operations": {"fragile": {"fault": fault}}}}

    return helpers.yaml_file(
        helpers.BRIEF | having(list(faults)) | {"extends": None, "starters": list(map(having, faults))}
    )


def test_a_fault_costs_only_its_trial_and_the_caller_is_left_alone():
    before = dict(os.environ), signal.getsignal(signal.SIGINT), Path.cwd(), "ray" in sys.modules
    study = autoctr.search(helpers.clicks(), space=space("memory", "crash", "nan", "none"), trials=4, quiet=True)
    assert before == (dict(os.environ), signal.getsignal(signal.SIGINT), Path.cwd(), "ray" in sys.modules)
    assert list(study.trials["state"]) == ["fail", "fail", "fail", "complete"]
    for reason, expected in zip(study.trials["reason"], ("allocate", "process died", "diverged")):
        assert expected in reason
    traceback = trials.read(StudyFolder(study.path))[0].user_attrs["traceback"]
    assert "in forward" in traceback and "new_empty" in traceback
    assert study.export("model").config.networks[0].architecture.parts == ["fragile"]
    operations.REGISTRY["other"] = operations.REGISTRY.pop("fragile")
    with pytest.raises(autoctr.UserError, match="fragile: unknown operation"):
        autoctr.load("model")
    operations.REGISTRY["fragile"] = operations.REGISTRY.pop("other")
