import pytest
import torch

from autoctr.data.encode.fields import Field, Number
from autoctr.model import operations
from autoctr.model.architecture import OPTIONAL_STAGES, Architecture
from autoctr.model.fgcnn import FGCNN, FGCNNSettings
from autoctr.model.fieldwise import Fieldwise, FieldwiseSettings
from autoctr.model.layers import ReluDropout
from autoctr.model.network import Network
from autoctr.model.operations import attention, cin
from autoctr.reporting.parts import WORDINGS
from autoctr.searching.space import Space
from autoctr.serving.design import Design, Recipe, presets
from autoctr.training.feed import Batch
from autoctr.training.step import Step
from tests.model import reference

D, N_ROWS = 3, 2
NUMBERS = (Number("x", 1), Number("x", 1))
SHAPES = [
    Field("plain", (), "", 4),
    Field("other", (), "", 4),
    Field("numeric", (), "", 4, numbers=NUMBERS),
    Field("history", (), "", 4, numbers=3 * NUMBERS),
    Field("other history", (), "", 4, numbers=3 * NUMBERS),
    Field("list", (), "", 4, width=3),
    Field("list of others", (), "", 4, width=2, candidate=1),
    Field("list of numerics", (), "", 4, width=2, candidate=2),
]
N_PAIRS = 7
IDS = torch.tensor([[1, 6, 9, 13, 18, 21, 24, 0, 6, 7, 10, 0], [4, 5, 12, 15, 17, 22, 23, 21, 8, 0, 12, 12]])
CASES = [
    ("lr", {}),
    ("bi_interaction", {}),
    ("inner_product", {}),
    *(("cross", {"depth": 3, "kind": kind, "rank": 2}) for kind in ("vector", "matrix", "low_rank", "gated", "qnn")),
    *(("cin", {"depth": depth, "n_maps": 2}) for depth in (1, 3)),
    ("attention", {"depth": 2, "n_heads": 2, "d_head": 2}),
]


def scrambled(module):
    """Zero biases and unit scales would hide mistakes."""
    torch.manual_seed(0)
    for name, tensor in module.double().state_dict().items():
        tensor.uniform_(*(0.5, 1.5) if name.endswith("variance") else (-0.6, 0.6))
    return module.eval()


def assert_same_value_and_gradient(actual, expected, inputs):
    torch.testing.assert_close(actual, expected, rtol=1e-9, atol=1e-11)
    direction = torch.randn_like(actual)
    gradients = (torch.autograd.grad(y, inputs, direction, materialize_grads=True) for y in (actual, expected))
    torch.testing.assert_close(*gradients, rtol=1e-8, atol=1e-10)


def check_stage(module, formula, settings, n_fields, d=D):
    fields = torch.randn(N_ROWS, n_fields, d, dtype=torch.float64, requires_grad=True)
    rows = [formula(scrambled(module), settings, list(row)) for row in fields[:1]]
    rows += [formula(module, settings, list(row)) for row in fields[1:]]
    expected = torch.stack([torch.stack(row) if isinstance(row, list) else row for row in rows])
    assert_same_value_and_gradient(module(fields), expected, [fields, *module.parameters()])
    return expected


def test_every_operation_has_a_formula_and_a_case():
    assert set(reference.OPERATIONS) == {name for name, _ in CASES} == operations.BUILT_IN


def test_every_part_is_searched_by_default_and_named_in_words():
    assert set(Space.load("default").parts) == set(WORDINGS) == {*operations.BUILT_IN, *OPTIONAL_STAGES, "fusion"}


@pytest.mark.parametrize("n_fields", [1, 2, 5])
@pytest.mark.parametrize(("name", "given"), CASES)
def test_operation(name, given, n_fields, monkeypatch):
    monkeypatch.setattr(cin, "PRODUCTS_AT_ONCE", 20)  # so that these two work in several pieces
    monkeypatch.setattr(attention, "SCORES_AT_ONCE", 20)
    kind, settings = operations.find(name), operations.settings(name, given)
    module = kind(settings, n_fields, d := kind.d_own_table or D)
    assert check_stage(module, reference.OPERATIONS[name], settings, n_fields, d).shape == (N_ROWS, module.d_out)


@pytest.mark.parametrize("depth", [1, 2])
@pytest.mark.parametrize("gate", ["concat", "product", "sum", "learned"])
def test_fieldwise_network_and_gate(gate, depth):
    settings = FieldwiseSettings(depth=depth, width=5, gate=gate)
    module = Fieldwise(settings, 3, D)
    assert check_stage(module, reference.fieldwise, settings, 3).shape[2] == module.d_out


@pytest.mark.parametrize("n_fields", [1, 2, 7])
@pytest.mark.parametrize(("recombination_depth", "kernel"), [(0, 3), (1, 4), (2, 7)])
def test_fgcnn(recombination_depth, kernel, n_fields):
    settings = FGCNNSettings(depth=3, recombination_depth=recombination_depth, kernel=kernel, n_filters=3, n_new_maps=2)
    module = FGCNN(settings, n_fields, D)
    assert check_stage(module, reference.fgcnn, settings, n_fields).shape[1] == module.n_new


def everything(**changes):
    whole = {
        "embedding_norm": True,
        "target_attention": {"width": 5},
        "fieldwise": {"gate": "concat"},
        "fgcnn": {"depth": 1},
        "operations": {name: {} for name in operations.BUILT_IN},
        "fusion": {"depth": 2, "width": 6},
    }
    return Architecture.parse(whole | changes)


ARCHITECTURES = {name: Design.read(path).architecture for name, path in presets().items()}
ARCHITECTURES |= {"all": everything(), "shared": everything(pooling="sum", fgcnn={"depth": 1, "own_table": False})}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_whole_network(name):
    architecture = ARCHITECTURES[name].replace(d_embedding=2, dnn=ARCHITECTURES[name].dnn.replace(width=8))
    network, numbers = scrambled(Network(architecture, SHAPES)), torch.randn(N_ROWS, N_PAIRS, 2, dtype=torch.float64)
    expected = torch.stack([reference.network(network, architecture, SHAPES, *row)[0] for row in zip(IDS, numbers)])
    assert_same_value_and_gradient(network(IDS, numbers), expected, list(network.parameters()))


def test_loss_has_a_weighted_head_on_every_hidden_layer():
    architecture = Architecture.parse({"d_embedding": 2, "dnn": {"width": 5}, "fusion": {"depth": 1, "width": 4}})
    network = Network(architecture, SHAPES)
    step = Step(network, Recipe(auxiliary_weight=0.3), n_rows=100)
    scrambled(step.heads), scrambled(network)
    labels, weights = torch.tensor([[1.0, 0.0], [0.5, 1.5]], dtype=torch.float64)
    batch, expected = Batch(IDS, torch.randn(N_ROWS, N_PAIRS, 2, dtype=torch.float64), labels, weights), 0
    for ids, numbers, y, weight in zip(*batch):
        logit, hidden = reference.network(network, architecture, SHAPES, ids, numbers)
        guesses = [reference.dense(head, h)[0] for head, h in zip(step.heads, hidden, strict=True)]
        for share, guess in [(1, logit), *((0.3, guess) for guess in guesses)]:
            expected -= share * weight * (y * guess.sigmoid().log() + (1 - y) * (1 - guess.sigmoid()).log()) / N_ROWS
    actual = step.loss(network.embedding.look_up(IDS), batch)
    assert_same_value_and_gradient(actual, expected, [network.embedding.table, *step.parameters])


@pytest.mark.parametrize("n_rows", [999, 1536])  # the second shares its masks
@pytest.mark.parametrize("rate", [0.05, 0.5, 0.9])
def test_dropout_drops_its_share_and_passes_the_matching_gradient(rate, n_rows):
    torch.manual_seed(0)
    x = torch.randn(n_rows, 1001, requires_grad=True)
    y = ReluDropout(rate)(x.clone())
    y.sum().backward()
    is_dropped = (y == 0) & (x > 0)
    assert is_dropped.sum() / (x > 0).sum() == pytest.approx(rate, abs=0.006)
    for dim in (0, 1):  # no row and no unit is favoured
        assert (is_dropped.sum(dim) / (x > 0).sum(dim) - rate).abs().max() < 0.2
    assert y.mean().item() == pytest.approx(x.relu().mean().item(), rel=0.03)
    torch.testing.assert_close(x.grad * x, y)
    assert torch.equal(ReluDropout(rate).eval()(x.clone()), x.relu())
