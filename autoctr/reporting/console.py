"""Progress on standard error: a live panel on a terminal, and plain lines anywhere else."""

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.text import Text

from autoctr.data.inspection import Inspection
from autoctr.reporting.reading import describe_kinds, describe_rows
from autoctr.searching.request import Event, Notice, Progress
from autoctr.text import printable

QUIET_SECONDS = 5  # between plain lines that only say that work goes on
MAX_RUNNING_SHOWN = 12


class Display:
    """Call it with each event."""

    def __init__(self, quiet: bool) -> None:
        self._console = Console(stderr=True, quiet=quiet, soft_wrap=True, force_jupyter=False)
        is_live = self._console.is_terminal and not self._console.is_dumb_terminal and not quiet
        self._live = Live(console=self._console, transient=True, auto_refresh=False) if is_live else None
        self._printed_at = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._live:
            self._live.stop()

    def __call__(self, event: Event) -> None:
        if isinstance(event, Inspection):
            self._print(*describe_rows(event), *describe_kinds(event))
        elif isinstance(event, Notice):
            self._print(event)
        elif not isinstance(event, Progress):
            self._status(event)
        elif event.finished and not self._live:
            self._print(f"{event.finished} | {_tally(event)}")
        else:
            self._status(_tally(event), *(f"  {line}" for line in event.running[:MAX_RUNNING_SHOWN]))

    def _status(self, *lines: str) -> None:
        if self._live:
            self._live.update(_text(lines), refresh=True)
        elif time.monotonic() > self._printed_at + QUIET_SECONDS:
            self._print(";".join(lines).replace(";  ", "; "))

    def _print(self, *lines: str) -> None:
        self._printed_at = time.monotonic()
        self._console.print(_text(lines))


def _tally(progress: Progress) -> str:
    counts = progress.counts
    states = {"running": "running", "complete": "done", "pruned": "pruned", "fail": "failed"}
    shown = [f"{counts.get(state, 0)} {word}" for state, word in states.items() if counts.get(state) or state != "fail"]
    parts = [", ".join(shown) + (f" of {progress.limit}" if progress.limit else "")]
    parts += [f"best validation AUC {progress.best}"] if progress.best else []
    if progress.seconds_left is not None:
        parts.append("{}:{:02} left".format(*divmod(round(progress.seconds_left), 60)))
    return " | ".join(parts)


def _text(lines: tuple[str, ...]) -> Text:
    return Text("\n".join(map(printable, lines)))
