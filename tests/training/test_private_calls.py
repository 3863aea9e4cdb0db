"""The calls that PyTorch doesn't promise to keep. Each is checked against its public counterpart."""

import pytest
import torch

from autoctr import devices
from autoctr.training.optimiser import Adam


def test_fused_adam():
    weights, gradient = torch.randn(2, 20, generator=torch.Generator().manual_seed(0))
    public = torch.nn.Parameter(weights.clone())
    public.grad = gradient
    torch.optim.Adam([public], lr=0.1, weight_decay=0.5).step()
    own = Adam(weights, learning_rate=0.1, l2=0.5)
    own.gradient.copy_(gradient)
    own.step()
    torch.testing.assert_close(weights, public.detach())


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_mkldnn_linear_pointwise():
    layer, rows = torch.nn.Linear(128, 128), torch.randn(5, 128)
    with torch.inference_mode():
        expected = layer(rows)
        with devices._OneDnnLinear():
            torch.testing.assert_close(layer(rows), expected)


def test_is_avx512_bf16_supported():
    has_instruction = torch.cpu._is_avx512_bf16_supported()
    assert isinstance(has_instruction, bool)
    assert not has_instruction or torch.backends.cpu.get_cpu_capability() == "AVX512"
