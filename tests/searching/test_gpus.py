import os
from dataclasses import replace

import pytest

from autoctr.errors import UserError
from autoctr.searching import gpus, shares
from autoctr.searching.gpus import Gpu, GpuSurvey
from autoctr.training.cost import Cost
from tests import helpers

GB = 1 << 30
GPU = Gpu("test GPU", free_bytes=40 * GB, free_host_bytes=100 * GB)
SMALL = Cost(n_parameters=100_000, multiplications=0, seconds_per_row=0, numbers=2000, batch_size=512)


def n_trials(gpu=GPU, n_cores=8, typical=SMALL):
    return round(1 / shares.of_gpu(gpu, n_cores, typical, data_bytes=GB, n_trials=None).n_gpus)


def test_trials_share_a_gpu_as_far_as_its_free_memory_its_host_and_its_cores_go():
    assert n_trials() == 4
    assert n_trials(n_cores=2.5) == 2
    assert n_trials(gpu=replace(GPU, free_bytes=5 * GB)) == 2
    assert n_trials(gpu=replace(GPU, free_host_bytes=24 * GB, n_on_host=2)) == 3
    assert n_trials(typical=replace(SMALL, n_parameters=300_000_000)) == 1
    assert n_trials(typical=replace(SMALL, numbers=200_000, batch_size=2)) < 4  # scoring needs the memory


@pytest.mark.parametrize("data_bytes", [1000, GB, 4 * GB, 100 * GB])
def test_a_design_is_offered_only_what_its_worker_will_have(data_bytes):
    share = shares.of_gpu(GPU, 8, SMALL, data_bytes, n_trials=4)
    assert 0 < share.design_bytes < share.tensor_bytes - share.resident_bytes
    assert 4 * share.tensor_bytes < GPU.free_bytes
    assert (share.resident_bytes >= data_bytes) == (data_bytes < 5 * GB)


def test_a_full_gpu_is_refused():
    with pytest.raises(UserError, match=r"test GPU has 1\.1 GB free"):
        n_trials(gpu=replace(GPU, free_bytes=GB))


@pytest.fixture
def unanswered(monkeypatch):
    """A survey on a cluster whose GPUs are all taken."""
    monkeypatch.setattr(gpus.ray, "wait", lambda answers, **_: ([], answers))
    survey = GpuSurvey("cpu", is_remote=True)
    survey.count, survey._answers = 1, ["never"]
    return survey


def test_the_wait_for_a_gpu_ends(unanswered, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        unanswered.fullest(interrupted=lambda: True)
    monkeypatch.setattr(gpus, "MAX_WAIT_SECONDS", 0)
    with pytest.raises(UserError, match="came free"):
        unanswered.fullest(interrupted=lambda: False)


def test_cuda_is_refused_where_there_is_none():
    helpers.clicks().to_csv("clicks.csv", index=False)
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "-1"}
    done = helpers.run_afresh("search", "--dataset", "clicks.csv", "--device", "cuda", status=2, env=hidden)
    assert "--device cuda was asked for, but" in done.stderr


def test_an_unknown_device_is_refused(cli):
    assert "auto, cpu or cuda" in cli("search", "--dataset", "clicks.csv", "--device", "tpu", status=2)
