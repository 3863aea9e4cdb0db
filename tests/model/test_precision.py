"""Training runs in bfloat16 and scoring in float32, so every stage must be the same function in both."""

import pytest
import torch

from autoctr.model import operations
from autoctr.model.embedding import INITIAL_BOUND
from autoctr.model.fgcnn import FGCNN, FGCNNSettings
from autoctr.model.fieldwise import Fieldwise, FieldwiseSettings

N_ROWS, N_FIELDS, D = 64, 12, 8
TOLERANCE = 0.03  # of the output's spread over the rows. One rounding to bfloat16 is up to .004 of a number.


def operation(name, **given):
    kind = operations.find(name)
    return lambda: kind(operations.settings(name, given), N_FIELDS, D)


STAGES = {name: operation(name) for name in operations.BUILT_IN}
STAGES |= {f"{kind} cross": operation("cross", kind=kind) for kind in ("vector", "low_rank", "gated", "qnn")}
STAGES |= {
    f"{gate} gate": lambda gate=gate: Fieldwise(FieldwiseSettings(gate=gate), N_FIELDS, D)
    for gate in ("concat", "product", "sum", "learned")
}
STAGES |= {
    f"fgcnn with {depth} recombinations": lambda depth=depth: FGCNN(
        FGCNNSettings(recombination_depth=depth), N_FIELDS, D
    )
    for depth in (0, 1)
}


@pytest.mark.parametrize("bound", [INITIAL_BOUND, 3**0.5], ids=["new embeddings", "normalised embeddings"])
@pytest.mark.parametrize("name", sorted(STAGES))
def test_bfloat16_agrees_with_float32_at_the_initial_scale(name, bound):
    torch.manual_seed(0)
    stage, fields = STAGES[name](), torch.empty(N_ROWS, N_FIELDS, D).uniform_(-bound, bound)
    with torch.no_grad():
        exact = stage(fields)
        with torch.autocast("cpu", torch.bfloat16):
            rounded = stage(fields).float()
    assert (rounded - exact).norm() < TOLERANCE * (exact - exact.mean(0)).norm()
