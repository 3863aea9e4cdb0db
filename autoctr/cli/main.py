"""The commands."""

import atexit
import gc
import logging
import sys
import threading
import warnings
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option, Typer

import autoctr
from autoctr.cli import flags, output
from autoctr.errors import UserError
from autoctr.logs import EachTopicOnce

INTERRUPTED = 130  # the shells' status after Ctrl-C
USER_ERROR = 2
OBJECTS_PER_COLLECTION = 100_000  # collecting during the large imports, and again at exit, costs a second

app = Typer(
    help="Find the best click-through-rate model for a click log. Start with: autoctr search --dataset PATH",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def main() -> None:
    logging.basicConfig(format="%(message)s", handlers=[EachTopicOnce(output.warning)])
    gc.set_threshold(OBJECTS_PER_COLLECTION)
    atexit.register(_skip_last_collection)
    try:
        app(prog_name="autoctr")
    except (UserError, OSError) as error:
        output.error(error)
        sys.exit(USER_ERROR)


@app.command()
@flags.with_data_flags
def search(
    dataset: flags.Dataset,
    study: Annotated[Path | None, Option(metavar="DIR", help="By default named after the data, in studies/.")] = None,
    space: Annotated[str, Option(metavar="NAME|FILE", help="default, quick, non, dcn, fgcnn or YAML.")] = "default",
    trials: Annotated[int | None, Option(metavar="N", help="Stop when the study has this many in all.")] = None,
    time_budget: Annotated[str | None, Option(metavar="90s|10m|2h", help="Stop after this long.")] = None,
    seed: flags.Seed = 0,
    max_params: Annotated[int | None, Option(metavar="N", help="Try no model with more parameters.")] = None,
    max_latency: Annotated[float | None, Option(metavar="MS", help="The most that one raw row may take.")] = None,
    workers: Annotated[int | None, Option(metavar="N", help="Trials at a time. By default what fits.")] = None,
    device: Annotated[str, Option(metavar="auto|cpu|cuda", help="auto takes the GPUs, if they work.")] = "auto",
    address: flags.Address = None,
    storage: Annotated[str | None, Option(metavar="URL", help="Keep the study in this database too.")] = None,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Search for the best model, or resume a search."""
    from autoctr.api import jobs
    from autoctr.api.options import data_request
    from autoctr.durations import seconds
    from autoctr.searching.request import SearchRequest

    request = SearchRequest(
        data=data_request(dataset, seed, options),
        study=study,
        space=space,
        trials=trials,
        time_budget=seconds(time_budget, "--time-budget"),
        max_params=max_params,
        max_latency=max_latency,
        workers=workers,
        address=address,
        storage=storage,
        device=device,
    )
    with output.display() as display:
        path, finished = jobs.search(request, display)
    output.search(autoctr.open_study(path), finished, json)
    raise Exit(0 if finished else INTERRUPTED)


@app.command()
def dashboard(
    study: flags.Study = None,
    port: Annotated[int | None, Option(min=0, max=65535, metavar="N", help="By default 8080, if it is free.")] = None,
) -> None:
    """Watch a study in optuna-dashboard, read-only and on this machine only."""
    warnings.simplefilter("ignore")  # Optuna's, on each drawing of the importances
    output.say(f"The dashboard is at {autoctr.open_study(study).dashboard(port)} (Ctrl-C stops it)")
    threading.Event().wait()


@app.command()
def export(
    folder: flags.ModelOutput,
    study: flags.Study = None,
    trial: Annotated[int | None, Option(metavar="N", help="This trial, and not the winner.")] = None,
    ensemble: Annotated[bool, Option("--ensemble", help="A blend of the best trials.")] = False,
    onnx: flags.Onnx = False,
) -> None:
    """Write the winner as a model folder: frozen config, weights and encoders."""
    model = autoctr.open_study(study).export(folder, trial=trial, ensemble=ensemble, onnx=onnx, quiet=False)
    output.model(model.config, folder, as_json=False)


@app.command()
@flags.with_data_flags
def train(
    config: Annotated[str, Option(metavar="FILE|PRESET", help="A frozen config, or a preset such as dcnv2.")],
    dataset: flags.Dataset,
    folder: flags.ModelOutput,
    seed: Annotated[int | None, Option(metavar="N", help="By default the config's seeds.")] = None,
    onnx: flags.Onnx = False,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Train one frozen config or preset, with no search."""
    _tune_memory()
    model = autoctr.train(config, dataset, folder, seed=seed, onnx=onnx, **options)
    output.model(model.config, folder, json)


@app.command()
def predict(
    model: flags.Model,
    dataset: flags.Dataset,
    file: Annotated[Path, Option("-o", "--output", metavar="FILE", help="A .csv, .csv.gz or .parquet file, or -.")],
    carry: Annotated[list[str] | None, Option(metavar="COL", help="Copy these columns beside the scores.")] = None,
    time_format: flags.TimeFormat = None,
) -> None:
    """Write each row's click probability, in order."""
    _tune_memory()
    file = Path("/dev/stdout") if str(file) == "-" else file
    with output.display() as display:
        columns = [name for names in carry or () for name in names.split(",")]
        n_rows = autoctr.load(model).write_scores(dataset, file, columns, display, time_format=time_format)
    output.wrote(f"Wrote {n_rows:,} scores to {file}", file)


@app.command()
def evaluate(
    model: flags.Model,
    dataset: flags.Dataset,
    by: Annotated[
        str | None, Option(metavar="COL", help="Also score each segment of the rows with one value here.")
    ] = None,
    against: Annotated[
        str | None, Option(metavar="COL", help="Compare with another model's scores in this column.")
    ] = None,
    time_format: flags.TimeFormat = None,
    json: flags.Json = False,
) -> None:
    """Score a model on labelled rows."""
    _tune_memory()
    with output.display() as display:
        evaluation = autoctr.load(model).evaluate(dataset, display, by=by, against=against, time_format=time_format)
    output.evaluation(evaluation, json)


@app.command()
def update(
    model: flags.Model,
    dataset: Annotated[Path, Option(metavar="PATH", help="Labelled rows, later than all that it has counted.")],
    folder: flags.ModelOutput,
    time_format: flags.TimeFormat = None,
    json: flags.Json = False,
) -> None:
    """Bring a model of a timed log up to date with new rows."""
    _tune_memory()
    with output.display() as display:
        result = autoctr.load(model).update(dataset, folder, display, time_format=time_format)
    output.update(result, folder, json)


@app.command()
@flags.with_data_flags
def inspect(
    dataset: flags.Dataset,
    file: Annotated[Path | None, Option("-o", "--output", metavar="FILE", help="Write a schema to edit.")] = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
    **options: Any,
) -> None:
    """Show how each column will be read, and why."""
    if file and file.suffix not in (".yaml", ".yml", ".json"):
        raise UserError(f"The schema's name should end in .yaml, unlike {file}.")
    inspection = autoctr.inspect(dataset, seed=seed, quiet=False, **options)
    if file:
        inspection.write_schema(file)
    output.inspection(inspection, file, json)


@app.command()
def report(
    study: flags.Study = None,
    file: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help=".html, or .csv for the trials.")
    ] = None,
) -> None:
    """Write a page that shows why the winner won."""
    output.say(f"Wrote {autoctr.open_study(study).report(file)}")


@app.command()
def ablate(
    study: flags.Study = None,
    seeds: Annotated[int, Option(metavar="N", help="Runs of each variant.")] = 3,
    columns: Annotated[bool, Option("--columns", help="Also remove each column in turn.")] = False,
    address: flags.Address = None,
    json: flags.Json = False,
) -> None:
    """Retrain the winner with each part removed, and add the table to the report."""
    from autoctr.api import jobs

    with output.display() as display:
        path = jobs.ablate(study, seeds, columns, address, display)
    output.ablation(autoctr.open_study(path), json)


@app.command()
def sample(
    file: Annotated[Path, Option("-o", "--output", metavar="FILE", help="A .csv, .csv.gz or .parquet file.")],
    rows: Annotated[int, Option(metavar="N", help="How many rows to write.")] = 100_000,
    seed: Annotated[int, Option(metavar="N", help="Each next seed gives the rows of the next two weeks.")] = 0,
) -> None:
    """Write a synthetic click log to try things on."""
    best_auc = autoctr.sample(file, rows, seed)
    output.wrote(
        f"Wrote {rows:,} synthetic rows to {file}. The best possible AUC on them is about {best_auc:.4f}.", file
    )


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # which the ONNX exporter imports. It would list its objects as leaks.
        gc.freeze()


def _tune_memory() -> None:
    from autoctr import devices

    devices.tune_memory()
