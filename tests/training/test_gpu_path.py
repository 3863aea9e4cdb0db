"""What a GPU would run, checked without one."""

import pytest
import safetensors.torch
import torch
from torch import nn

from autoctr import devices
from autoctr.data.columns.schema import Overrides
from autoctr.data.encode.fields import make_fields
from autoctr.model import operations
from autoctr.model.network import Network
from autoctr.model.operations.base import Operation
from autoctr.serving.design import Design
from autoctr.training import graph, optimiser, trainer
from autoctr.training.feed import DeviceData, Feed
from autoctr.training.flat import FlatParameters
from autoctr.training.step import Step
from autoctr.training.trainer import Trainer
from tests import helpers
from tests.designs import encoded, random_design
from tests.training import replay

CPU, META = torch.device("cpu"), torch.device("meta")
N_STEPS = 14  # a check and two steps


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return encoded(helpers.clicks(600), tmp_path_factory.mktemp("rows") / "data", overrides=Overrides(shuffle=True))


@pytest.fixture(autouse=True)
def streams(monkeypatch):
    monkeypatch.setattr(devices, "replays_steps", lambda _: True)
    graph._side_stream.cache_clear()
    yield replay.install(monkeypatch)
    graph._side_stream.cache_clear()


def small_design(seed):
    design = random_design(seed)
    dnn = design.architecture.dnn.replace(width=15)
    architecture = design.architecture.replace(d_embedding=3, dnn=dnn)
    return design.replace(architecture=architecture, recipe=design.recipe.replace(batch_size=32))


def trained(design, dataset, checkpoint=None):
    run = Trainer(design, DeviceData(dataset, CPU), seed=0, max_steps=N_STEPS)
    if checkpoint:
        run.restore(checkpoint)
    else:
        run.advance()
        checkpoint = run.checkpoint()
    run.advance()
    assert run.done
    return run.result().weights, checkpoint


def trained_without_graph(design, dataset):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trainer, "Graphed", lambda step, _: step)
        return trained(design, dataset)[0]


def step_on_meta(design, dataset):
    fields = make_fields(dataset.catalog, design.encoding)
    batch = Feed(DeviceData(dataset, CPU), fields).read(range(32))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "mixed_precision", lambda _: torch.autocast("cpu", enabled=False))
        step = Step(Network(design.architecture, fields).to(META), design.recipe, dataset.sizes["train"])
    step(type(batch)(*(part.to(META) for part in batch)))
    return step


@pytest.mark.parametrize("seed", range(8))
def test_a_replayed_step_trains_and_resumes_as_a_plain_one_does(dataset, seed, monkeypatch, streams):
    monkeypatch.setattr(optimiser, "sweeps_table", lambda *_: seed % 2)
    design = small_design(seed)
    weights, checkpoint = trained(design, dataset)
    assert weights == trained_without_graph(design, dataset)
    assert weights == trained(design, dataset, checkpoint)[0]
    assert len(streams) == 1


@pytest.mark.parametrize("seed", range(8))
def test_a_step_keeps_to_its_device(dataset, seed, monkeypatch):
    monkeypatch.setattr(optimiser, "sweeps_table", lambda *_: seed % 2)
    assert all(tensor.is_meta for tensor in step_on_meta(small_design(seed), dataset).state)


def planted(monkeypatch, forward):
    faulty = type("Faulty", (Operation,), {"d_out": 1, "n_calls": 0, "forward": forward})
    monkeypatch.setitem(operations.REGISTRY, "faulty", faulty)
    return Design.parse({"architecture": {"d_embedding": 4, "operations": {"faulty": {}}}})


@pytest.mark.parametrize(
    ("forward", "complaint"),
    [
        (lambda _, x: x[:, 0, :1] / x.max().item(), "waits for the device"),
        (lambda _, x: x[:, 0, :1] * x[x > 0].mean(), "depends on the data"),
    ],
)
def test_what_a_graph_cannot_hold_is_caught(dataset, monkeypatch, forward, complaint):
    with pytest.raises(replay.NotCapturable, match=complaint):
        trained(planted(monkeypatch, forward), dataset)


def test_state_that_is_kept_in_python_is_caught(dataset, monkeypatch):
    def forward(self, fields):
        self.n_calls += 1
        return fields[:, 0, :1] * self.n_calls

    design = planted(monkeypatch, forward)
    assert trained(design, dataset)[0] != trained_without_graph(design, dataset)


def test_a_tensor_that_is_left_on_the_cpu_is_caught(dataset, monkeypatch):
    design = planted(monkeypatch, lambda _, x: x[:, 0, :1] + torch.ones(len(x), 1))
    with pytest.raises(RuntimeError, match="device"):
        step_on_meta(design, dataset)


def test_every_parameter_starts_at_a_multiple_of_16_bytes():
    parameters = [nn.Parameter(torch.randn(shape)) for shape in [(3, 5), (1,), (8,), (2, 3), (4,)]]
    before = [parameter.detach().clone() for parameter in parameters]
    flat = FlatParameters(parameters)
    assert {parameter.data_ptr() % 16 for parameter in parameters} == {0}
    assert torch.equal(flat.values[flat.is_used], torch.cat([tensor.flatten() for tensor in before]))
    flat.values.mul_(2)
    assert all(torch.equal(parameter, 2 * tensor) for parameter, tensor in zip(parameters, before))


def test_a_checkpoint_holds_no_padding(dataset):
    run = Trainer(small_design(0), DeviceData(dataset, CPU), seed=0)
    weights = torch.cat([parameter.flatten() for parameter in run._step.parameters])
    assert len(weights) < len(run._step.dense.weights)
    assert torch.equal(safetensors.torch.load(run.checkpoint())["0"], weights)
