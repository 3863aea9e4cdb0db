"""The work that needs Ray, and what is published after it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autoctr.errors import UserError
from autoctr.files import remove
from autoctr.searching import run
from autoctr.searching.request import OnEvent, SearchRequest

logger = logging.getLogger(__name__)


def search(request: SearchRequest, on_event: OnEvent) -> tuple[Path, bool]:
    """The study's folder, and whether the search ran to its end."""
    path, finished = run.search(request, on_event)
    if finished:
        publish(path, request.storage, on_event)
    return path, finished


def ablate(study: Path | None, n_seeds: int, with_columns: bool, address: str | None, on_event: OnEvent) -> Path:
    path = run.ablate(study, n_seeds, with_columns, address, on_event)
    publish(path, None, on_event)
    return path


def publish(path: Path, storage: str | None, on_event: OnEvent) -> None:
    """Write the report and the dashboard's notes. The study is whole without them, so a fault here is a warning."""
    from autoctr.reporting import dashboard_notes, page
    from autoctr.study.folder import StudyFolder
    from autoctr.study.results import Results

    on_event("Writing the report")
    results = Results(StudyFolder(path))
    with _warning_on_error("The report could not be written", "`autoctr report` tries again."):
        remove(results.folder.report)  # an earlier one would pass for this run's
        page.write(results, results.folder.report, on_event)
    with _warning_on_error("The dashboard's notes could not be written", "The same command tries again."):
        dashboard_notes.write(results, storage)


@contextmanager
def _warning_on_error(failure: str, mend: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, UserError | OSError) else f"{type(error).__name__}: {error}"
        logger.warning("%s (%s). The study is whole. %s", failure, cause, mend)
