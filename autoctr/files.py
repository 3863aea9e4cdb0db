"""Writes that appear whole or not at all, temporary folders, and the files that ship with the package."""

import ctypes
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from autoctr.errors import UserError

PARTIAL = ".partial-"
AT_FDCWD, RENAME_EXCHANGE = -100, 2  # from Linux's headers


def bundled(folder: str) -> Path:
    """A folder of the repository's top level, which a wheel carries inside the package."""
    package = Path(__file__).parent
    return package / folder if (package / folder).is_dir() else package.parent / folder


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path at which to write a file or folder. It becomes `target` only if the block succeeds."""
    target = target.resolve()
    if target.exists() and not (target.is_file() or target.is_dir()):
        raise UserError(f"{target} is a pipe or a device, so it was left alone. Name a file instead.")
    target.parent.mkdir(parents=True, exist_ok=True)
    draft, old = (target.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{target.name}") for _ in range(2))
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
        if draft.is_dir() and target.is_dir():
            if _exchanged(draft, target):
                return
            target.rename(old)
        draft.replace(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        remove(draft)
        remove(old)


def _exchanged(one: Path, other: Path) -> bool:
    """In one step, so that no kill and no reader can find the name missing. Linux can, on most file systems."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    return rename is not None and rename(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0


def write_whole(target: Path, content: str | bytes) -> None:
    with replacing(target) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def scratch_folder(root: Path | None = None) -> Iterator[Path]:
    """A private temporary folder. Those that killed processes left behind are removed on the way."""
    root = root or Path(tempfile.gettempdir())
    for other in root.glob("autoctr-*"):
        with suppress(OSError):
            if other.lstat().st_uid == os.getuid() and (other / "owned").exists():
                with FileLock(other / "lock", blocking=False):
                    remove(other)
    folder = Path(tempfile.mkdtemp(prefix="autoctr-", dir=root))
    try:
        with FileLock(folder / "lock"):
            (folder / "owned").touch()
            yield folder
    finally:
        remove(folder)
