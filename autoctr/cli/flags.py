"""The flags that several commands share."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Dataset = Annotated[Path, Option(metavar="PATH", help="A file, a folder or a quoted glob.")]
TimeFormat = Annotated[str | None, Option(metavar="FORMAT", help="For ambiguous dates, such as '%d/%m/%Y'.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the split, the sampler and the training.")]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="Run on this Ray cluster.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Onnx = Annotated[bool, Option("--onnx", help="Also write model.onnx.")]
ModelOutput = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The model folder to write.")]
Study = Annotated[Path | None, Argument(help="A study's folder or name. By default the latest in studies/.")]
Model = Annotated[Path, Argument(help="A model folder.")]


def _flag(kind: object, metavar: str, text: str) -> object:
    return Annotated[kind, Option(metavar=metavar, help=text)]


def _column(text: str) -> object:
    return _flag(str | None, "COL", text)


def _columns(text: str) -> object:
    return _flag(list[str] | None, "COL", f"{text} Repeat the flag, or use commas.")


# How to read a click log. These are the keys of `api.options.DataOptions`.
DATA_FLAGS = {
    "label": _column("The column to predict. By default it is inferred."),
    "positive": _flag(str | None, "VALUE", "The label's value for a click."),
    "valid": _flag(Path | None, "PATH", "Validation rows. By default a tenth of --dataset."),
    "test": _flag(Path | None, "PATH", "Test rows. By default a tenth of --dataset."),
    "time": _column("The event time, by which the rows are split. By default it is inferred."),
    "refresh": _flag(str | None, "1h|1d", "How often you will run `update`. By default never."),
    "shuffle": Annotated[bool | None, Option("--shuffle", help="Split at random, though the log has an event time.")],
    "group": _column("Also give the AUC within each value of this column (gAUC)."),
    "weight": _column("Each row's weight in the loss and the scores."),
    "impressions": _column("Each row stands for this many impressions, and the label counts clicks."),
    "categorical": _columns("Read as ids."),
    "numeric": _columns("Read as quantities."),
    "multi": _columns("Read as lists of ids."),
    "datetime": _columns("Read as dates."),
    "ignore": _columns("Leave out."),
    "keep": _columns("Keep, though it seems to give the label away."),
    "time_format": TimeFormat,
    "schema": _flag(Path | None, "FILE", "Read the columns as this file from `inspect -o` says."),
}


def with_data_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Typer reads a command's flags from its signature, so this puts DATA_FLAGS there in place of `**options`."""
    signature = inspect.signature(command)
    *own, _options = signature.parameters.values()
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in DATA_FLAGS.items()
    ]
    function: Any = command
    function.__signature__ = signature.replace(parameters=[*own, *shared])
    return command
