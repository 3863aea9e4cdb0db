"""Checksums of the files that autoctr writes, in the form that `sha256sum --check` reads."""

import hashlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from autoctr.errors import Damaged
from autoctr.files import write_whole

CHECKSUMS = "SHA256SUMS"


def write(listing: Path, files: Iterable[Path] | None = None) -> None:
    """List these files, or all that lie beside and below the listing."""
    files = _files_below(listing) if files is None else list(files)
    names = (file.relative_to(listing.parent).as_posix() for file in files)
    write_whole(listing, "".join(f"{digest}  {name}\n" for digest, name in zip(_digests(files), names)))


def verify(listing: Path, mend: str, files: Iterable[Path] | None = None) -> None:
    """Check these files, or else all that are listed or lie beside and below the listing."""
    if not listing.is_file():
        raise Damaged(listing, "it is missing", mend)
    entries = (line.partition("  ") for line in listing.read_text(errors="replace").splitlines())
    listed = {listing.parent / name: digest for digest, _, name in entries}
    files = sorted({*listed, *_files_below(listing)} if files is None else files)
    for file in files:
        if not file.is_file():
            raise Damaged(file, "it is missing", mend)
    for file, digest in zip(files, _digests(files)):
        if digest != listed.get(file):
            raise Damaged(file, f"it doesn't match its checksum in {listing.name}", mend)


def _files_below(listing: Path) -> list[Path]:
    found = (file for file in listing.parent.rglob("*") if file.is_file() and not file.name.startswith("."))
    return sorted(file for file in found if file != listing)


def _digests(files: list[Path]) -> list[str]:
    if len(files) == 1:  # a search checks each finalist's logits after every good trial, so no threads are started
        return [_digest(files[0])]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_digest, files))


def _digest(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
