"""Progress on standard error: a live panel on a terminal, and plain lines anywhere else."""

import time
from collections import Counter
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
            self._status(_tally(event), *event.running[:MAX_RUNNING_SHOWN])

    def _status(self, headline: str, *details: str) -> None:
        if self._live:
            self._live.update(_text((headline, *(f"  {line}" for line in details))), refresh=True)
        elif time.monotonic() > self._printed_at + QUIET_SECONDS:
            self._print("; ".join((headline, *details)))

    def _print(self, *lines: str) -> None:
        self._printed_at = time.monotonic()
        self._console.print(_text(lines))


def _tally(progress: Progress) -> str:
    counts = Counter(progress.counts)
    trials = f"{counts['running']} running, {counts['complete']} done, {counts['pruned']} pruned"
    if counts["fail"]:
        trials += f", {counts['fail']} failed"
    if progress.limit:
        trials += f" of {progress.limit}"
    phrases = [trials]
    if progress.best:
        phrases.append(f"best validation AUC {progress.best}")
    if progress.seconds_left is not None:
        minutes, seconds = divmod(round(progress.seconds_left), 60)
        phrases.append(f"{minutes}:{seconds:02} left")
    return " | ".join(phrases)


def _text(lines: tuple[str, ...]) -> Text:
    return Text("\n".join(map(printable, lines)))
