import pytest
import torch

import autoctr
from autoctr import devices
from tests import helpers


@pytest.fixture
def gpu_without_kernels(monkeypatch):
    def launch(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nMore advice.")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
    monkeypatch.setattr(torch, "ones", launch)
    devices.best.cache_clear()
    yield
    devices.best.cache_clear()


def test_a_gpu_that_this_torch_has_no_kernels_for_is_passed_over(gpu_without_kernels, caplog):
    assert devices.best() == torch.device("cpu")
    assert "no kernel image is available" in caplog.text


def test_training_leaves_the_callers_generators_alone(brief, monkeypatch):
    seeded_gpus = []
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seeded_gpus.append)
    generators = [torch, torch.cuda] if devices.best().type == "cuda" else [torch]
    before = [generator.get_rng_state() for generator in generators]
    autoctr.train(brief, helpers.clicks(), "model", quiet=True)
    assert all(torch.equal(generator.get_rng_state(), state) for generator, state in zip(generators, before))
    assert not seeded_gpus


def test_the_private_calls_of_torch_are_still_there():
    assert isinstance(torch.cpu._is_avx512_bf16_supported(), bool)
    assert "Tensor[] state_steps" in str(torch.ops.aten._fused_adam_.default._schema)
    if torch.backends.mkldnn.is_available():
        x, weight, bias = torch.randn(4, 3), torch.randn(2, 3), torch.randn(2)
        product = torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
        torch.testing.assert_close(product, x @ weight.T + bias)
