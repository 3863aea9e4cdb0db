"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option


def _column(text: str) -> Any:
    return Option(metavar="COL", help=text, show_default=False)


Dataset = Annotated[Path, Option(metavar="PATH", help="A file, a folder or a quoted glob.")]
Valid = Annotated[Path | None, Option(metavar="PATH", help="Validation rows. By default a tenth of --dataset.")]
Test = Annotated[Path | None, Option(metavar="PATH", help="Test rows. By default a tenth of --dataset.")]
Label = Annotated[str | None, _column("The column to predict. By default it is inferred.")]
Positive = Annotated[str | None, Option(metavar="VALUE", help="The label's value for a click.")]
Time = Annotated[str | None, _column("The event time, by which the rows are split. By default it is inferred.")]
Refresh = Annotated[str | None, Option(metavar="1h|1d", help="How often you will run `update`. By default never.")]
Shuffle = Annotated[bool, Option("--shuffle", help="Split at random, though the log has an event time.")]
Impressions = Annotated[str | None, _column("Each row stands for this many impressions, and the label counts clicks.")]
Group = Annotated[str | None, _column("Also give the AUC within each value of this column (gAUC).")]
Weight = Annotated[str | None, _column("Each row's weight in the loss and the scores.")]
Kind = Annotated[list[str] | None, _column("Read these columns so. Repeat the flag, or use commas.")]
Ignore = Annotated[list[str] | None, _column("Leave these columns out.")]
Keep = Annotated[list[str] | None, _column("Keep these columns though they seem to give the label away.")]
TimeFormat = Annotated[str | None, Option(metavar="FORMAT", help="For ambiguous dates, such as '%d/%m/%Y'.")]
Schema = Annotated[Path | None, Option(metavar="FILE", help="Read the columns as this file from `inspect -o` says.")]
Seed = Annotated[int, Option(metavar="N", help="Seeds the split, the sampler and the training.")]
Address = Annotated[str | None, Option(metavar="HOST:PORT", help="Run on this Ray cluster.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Onnx = Annotated[bool, Option("--onnx", help="Also write model.onnx.")]
ModelOutput = Annotated[Path, Option("-o", "--output", metavar="DIR", help="The model folder to write.")]
Study = Annotated[Path | None, Argument(help="A study's folder or name. By default the latest in studies/.")]
Model = Annotated[Path, Argument(help="A model folder.")]


def data_options(context: Context) -> Any:
    """The flags of this call that say how to read the data."""
    from autoctr.api.options import DataOptions

    return {name: context.params[name] for name in DataOptions.__annotations__}
