"""autoctr's warnings, for more than a logger's usual handlers."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class EachTopicOnce(logging.Handler):
    """Passes on autoctr's own warnings, and no library's. One about the same column or file is not repeated."""

    def __init__(self, on_warning: Callable[[str], None]) -> None:
        super().__init__()
        self.addFilter(logging.Filter("autoctr"))
        self._on_warning = on_warning
        self._topics: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        subject = record.args[0] if isinstance(record.args, tuple) and record.args else ""
        topic = f"{record.msg} {subject}"
        if topic not in self._topics:
            self._topics.add(topic)
            self._on_warning(record.getMessage())


@contextmanager
def collected(logger_name: str) -> Iterator[list[str]]:
    """The list fills with the warnings that are logged under this name, by any thread."""
    warnings: list[str] = []
    logger = logging.getLogger(logger_name)
    handler = EachTopicOnce(warnings.append)
    logger.addHandler(handler)
    try:
        yield warnings
    finally:
        logger.removeHandler(handler)
