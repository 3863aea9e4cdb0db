"""One function for each command that needs no study."""

from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from autoctr.api import child_process, jobs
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
    """Start or resume a search, and wait for it. It runs in a process of its own, with a Ray of its own.

    Args:
        dataset: A path or a glob, a DataFrame, an Arrow table, a dict of columns or a list of dicts.
        study: The study's folder. By default it is studies/<the data set's name>.
        space: default, quick, non, dcn, fgcnn or a YAML file.
        trials: Stop when the study has so many trials in all.
        time_budget: Stop after so many seconds, or a time such as "10m". With neither limit, both get defaults.
        seed: Seeds the split, the sampler and the training.
        max_params: The most parameters that a trial, and the whole winner, may have.
        max_latency: The most milliseconds that they may take for one raw row.
        workers: Trials at a time. By default as many as fit.
        device: "cpu", "cuda", or "auto", which takes the GPUs if they work.
        address: HOST:PORT of a Ray cluster to run on.
        storage: The URL of a database that keeps a copy of the study.
        quiet: Hides the progress.
        **options: How to read the rows. See `DataOptions`.

    Raises:
        UserError: For a mistake that the caller can mend.
    """
    request = SearchRequest(
        data=data_request(dataset, seed, options),
        study=None if study is None else Path(study),
        space=str(space),
        trials=trials,
        time_budget=seconds(time_budget, "--time-budget"),
        max_params=max_params,
        max_latency=max_latency,
        workers=workers,
        address=address,
        storage=storage,
        device=device,
    )
    with Display(quiet) as display:
        path, _ = child_process.run(jobs.search, [request], display)
    return open_study(path)


def open_study(study: PathLike | None = None) -> "Study":
    """Open a study, finished or still running.

    Args:
        study: Its folder, or its name in studies/. By default it is the latest one there.
    """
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
    """Train a frozen config or a preset, and write its model folder.

    Args:
        config: A frozen config, a model folder, or a preset's name such as "dcnv2".
        dataset: A path or a glob, a DataFrame, an Arrow table, a dict of columns or a list of dicts.
        output: The model folder to write. Only an earlier model is replaced.
        seed: Seeds the split and the training. By default they have the config's seeds.
        onnx: Also writes model.onnx.
        quiet: Hides the progress.
        **options: How to read the rows. See `DataOptions`.
    """
    from autoctr.training import retrain

    request = data_request(dataset, seed or 0, options)
    with Display(quiet) as display:
        retrain.train(str(config), request, seed, Path(output).expanduser(), onnx, display)
    return load(output)


def load(model: PathLike, device: str | None = None) -> "Model":
    """Load a model folder.

    Args:
        model: What `Study.export` or `train` wrote.
        device: A torch device, such as "cpu". By default it is the GPU, if there is one.
    """
    from autoctr.api.model import Model

    return Model(model, device)


def inspect(dataset: Rows, *, seed: int = 0, quiet: bool = True, **options: Unpack[DataOptions]) -> Inspection:
    """How each column will be read, and why.

    Args:
        dataset: A path or a glob, a DataFrame, an Arrow table, a dict of columns or a list of dicts.
        seed: Seeds the split.
        quiet: Hides the progress.
        **options: How to read the rows. See `DataOptions`.
    """
    with Display(quiet) as display:
        return Inspection.of(read_log(data_request(dataset, seed, options), display))


def sample(output: PathLike, rows: int = 100_000, seed: int = 0) -> float:
    """Write a synthetic click log, and return the best AUC that any model can expect on it.

    Args:
        output: A .csv, .csv.gz or .parquet file.
        rows: How many rows to write.
        seed: Each next seed gives the rows of the next two weeks.
    """
    return synthetic.write(Path(output).expanduser(), rows, abs(seed))
