"""One function for each command that needs no study."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from autoctr.api import jobs
from autoctr.api.options import DataOptions, PathLike, data_request
from autoctr.data import sample as synthetic
from autoctr.data.inspection import Inspection
from autoctr.data.log import read_log
from autoctr.data.read.source import Rows
from autoctr.durations import seconds
from autoctr.reporting.console import Display
from autoctr.searching.request import SearchRequest

if TYPE_CHECKING:
    from autoctr.api.model import Model
    from autoctr.api.study import Study


def search(
    dataset: Rows,
    *,
    study: PathLike | None = None,
    space: PathLike = "default",
    trials: int | None = None,
    time_budget: str | float | None = None,
    seed: int = 0,
    max_params: int | None = None,
    max_latency: float | None = None,
    workers: int | None = None,
    device: str = "auto",
    address: str | None = None,
    storage: str | None = None,
    quiet: bool = False,
    **options: Unpack[DataOptions],
) -> "Study":
    """Start or resume a search, and wait for it. It runs in a process of its own, with a Ray of its own."""
    data, folder = data_request(dataset, seed, options), None if study is None else Path(study)
    limits = trials, seconds(time_budget, "--time-budget"), max_params, max_latency, workers
    with Display(quiet) as display:
        path, _ = jobs.in_own_process(
            jobs.search, [SearchRequest(data, folder, str(space), *limits, address, storage, device)], display
        )
    return open_study(path)


def open_study(study: PathLike | None = None) -> "Study":
    """A study by folder or name, or else the latest one in `studies/`."""
    from autoctr.api.study import Study

    return Study(study)


def train(
    config: PathLike,
    dataset: Rows,
    output: PathLike,
    *,
    seed: int | None = None,
    onnx: bool = False,
    quiet: bool = False,
    **options: Unpack[DataOptions],
) -> "Model":
    """Train a frozen config or a preset, and write its model folder."""
    from autoctr.training import retrain

    with Display(quiet) as display:
        retrain.train(
            str(config), data_request(dataset, seed or 0, options), seed, Path(output).expanduser(), onnx, display
        )
    return load(output)


def load(model: PathLike, device: str | None = None) -> "Model":
    """Load a model folder, by default onto the GPU if there is one."""
    from autoctr.api.model import Model

    return Model(model, device)


def inspect(dataset: Rows, *, seed: int = 0, quiet: bool = True, **options: Unpack[DataOptions]) -> Inspection:
    """How each column will be read, and why."""
    with Display(quiet) as display:
        return Inspection.of(read_log(data_request(dataset, seed, options), display))


def sample(output: PathLike, rows: int = 100_000, seed: int = 0) -> float:
    """Write a synthetic click log, and return the best AUC that any model can expect on it."""
    return synthetic.write(Path(output).expanduser(), rows, abs(seed))
