"""Writing to a file that the user names with -o, which may replace only an earlier output of its kind."""

import errno
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from autoctr.errors import UserError
from autoctr.files import replacing, scratch_folder


@contextmanager
def writing(output: Path, kind: str, is_earlier_output: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield a path to write at. Only if the block succeeds does it become `output`, or flow into a pipe or device."""
    if output.is_fifo() or output.is_char_device() or is_standard_output(output):
        with scratch_folder() as scratch:
            yield (draft := scratch / f"draft-{output.name}")
            _pour(draft, output)
        return
    if output.exists() and not (output.is_file() and (not output.stat().st_size or is_earlier_output(output))):
        raise UserError(f"{output} exists and is not {kind}, so it was left alone. Change -o, or delete it.")
    with replacing(output) as draft:
        yield draft


def is_standard_output(path: Path) -> bool:
    try:
        return os.path.samestat(path.stat(), os.fstat(1))
    except OSError:
        return False


def _pour(draft: Path, output: Path) -> None:
    try:
        # Opening a pipe that nobody reads would wait for ever.
        descriptor = os.dup(1) if is_standard_output(output) else os.open(output, os.O_WRONLY | os.O_NONBLOCK)
    except OSError as error:
        if error.errno != errno.ENXIO:
            raise
        raise UserError(f"{output} is a pipe that nothing reads. Start its reader first, or change -o.") from None
    os.set_blocking(descriptor, True)
    with os.fdopen(descriptor, "wb") as stream, draft.open("rb") as content:
        shutil.copyfileobj(content, stream)
