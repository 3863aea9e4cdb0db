"""Which files a path stands for: one file, a folder as a warehouse writes it, a zip archive or a glob."""

import glob
import os
import re
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import IO

import pyarrow as pa

from autoctr.errors import UserError
from autoctr.files import scratch_folder

# Markers and checksums that writers leave beside the parts. No other file goes unread without a word.
BOOKKEEPING = re.compile(r"(^|/)(_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|\.DS_Store|__MACOSX/.*)$|\.crc$")
HIDDEN_OR_README = re.compile(r"(^|/)([._]|readme|licen[cs]e)", re.IGNORECASE)
NOT_DATA = {
    *(".md", ".rst", ".pdf", ".doc", ".docx", ".html", ".htm", ".png", ".jpg", ".jpeg", ".svg", ".names", ".info"),
    *(".yaml", ".yml", ".toml", ".ini", ".cfg", ".py", ".pyc", ".r", ".sh", ".bat", ".sql", ".ipynb"),
    *(".md5", ".sha256", ".dvc", ".lock", ".bak", ".tmp"),
}
# These keep the files of old versions beside the live ones, so reading the folder would repeat rows.
TABLE_FORMATS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json": "Iceberg"}


@dataclass(frozen=True)
class File:
    path: Path
    member: str | None = None  # within a zip archive
    entry: str = ""  # what it is, or lies under, at the top of the folder that was named

    def __str__(self) -> str:
        return str(self.path / (self.member or ""))

    @property
    def name(self) -> str:
        return PurePath(str(self)).name

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        if self.member is None:
            with self.path.open("rb") as stream:
                yield stream
        else:
            with zipfile.ZipFile(self.path) as archive, archive.open(self.member) as member:
                yield member

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        """An archive's member is unpacked while it is read, as Parquet must be able to seek."""
        if self.member is None:
            yield self.path
            return
        with scratch_folder() as scratch:
            unpacked = scratch / f"member{PurePath(self.member).suffix}"
            with self.open() as member, unpacked.open("wb") as copy:
                shutil.copyfileobj(member, copy)
            yield unpacked

    def partition(self) -> dict[str, str | None]:
        """The values in folder names such as dt=2024-03-01, as Hive and Spark write them."""
        folders = [folder for folder in PurePath(str(self)).parent.parts if "=" in folder[1:]]
        if not folders:
            return {}
        import pyarrow.dataset

        keys = pa.schema({folder.partition("=")[0]: pa.string() for folder in folders})
        return pyarrow.dataset.get_partition_keys(
            pyarrow.dataset.HivePartitioning(keys).parse("/".join([*folders, ""]))
        )


@dataclass(frozen=True)
class Listing:
    files: list[File]
    skipped: list[str]
    is_folder: bool


def listing(path: Path) -> Listing:
    if path.is_dir():
        found = _in_folder(path)
    elif _is_archive(path):
        found = _in_archive(path)
    elif path.exists():
        _refuse_stream(path)
        return Listing([File(path)], [], is_folder=False)
    else:
        found = _matching(str(path))
    found = {file: name for file, name in found.items() if not BOOKKEEPING.search(name)}
    parts = _parts(found)
    if not parts:
        raise UserError(f"Found no data at {path}. Pass a file, a folder of parts or a quoted glob.")
    skipped = [str(file) for file in found if file not in parts]
    return Listing(sorted(parts, key=_numeric_order), skipped, is_folder=path.exists())


def _in_folder(folder: Path) -> dict[File, str]:
    """Each file, with its name below the folder."""
    _refuse_table_format(folder)
    found: dict[File, str] = {}
    visited: set[Path] = set()
    for root, subfolders, file_names in os.walk(folder, onerror=_raise, followlinks=True):
        if Path(root).resolve() in visited:  # by way of a link
            subfolders.clear()
            continue
        visited.add(Path(root).resolve())
        _refuse_marked(Path(root))
        for path in (Path(root, name) for name in sorted(file_names)):
            relative = path.relative_to(folder)
            if _is_archive(path):
                members = _in_archive(path).items()
                found |= {File(path, file.member, relative.parts[0]): f"{relative}/{name}" for file, name in members}
            else:
                found[File(path, entry=relative.parts[0])] = relative.as_posix()
    return found


def _in_archive(path: Path) -> dict[File, str]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member.filename for member in archive.infolist() if not member.is_dir()]
    except zipfile.BadZipFile as error:
        raise UserError(f"Cannot read {path}: {error}. Copy it again.") from None
    for marker, table_format in TABLE_FORMATS.items():
        if any(part.match(marker) for name in members for part in (PurePath(name), PurePath(name).parent)):
            raise _table_error(path, table_format)
    members = [member for member in members if not BOOKKEEPING.search(member)]
    top = os.path.commonpath([PurePath(member.lstrip("/")).parent for member in members] or [PurePath()])
    relative = {member: PurePath(member.lstrip("/")).relative_to(top) for member in members}
    return {File(path, member, name.parts[0]): name.as_posix() for member, name in relative.items()}


def _matching(pattern: str) -> dict[File, str]:
    matches = [Path(match) for match in glob.glob(pattern, recursive=True)]  # noqa: PTH207
    for folder in {match.parent for match in matches}:
        _refuse_table_format(folder)
    found: dict[File, str] = {}
    for match in matches:
        if match.is_dir():
            inner = _in_folder(match)
        else:
            inner = _in_archive(match) if _is_archive(match) else {File(match): match.name}
        found |= {File(file.path, file.member): name for file, name in inner.items()}
    return found


def _parts(found: dict[File, str]) -> set[File]:
    """Whatever is not known to be something else is a part, so that an odd name is an error and not a loss of rows."""
    parts = {
        file
        for file, name in found.items()
        if not HIDDEN_OR_README.search(name) and PurePath(name).suffix.lower() not in NOT_DATA
    }
    for file in parts:
        _refuse_stream(file.path)
    documents = {file for file in parts if file.name.lower().endswith(".json") and _n_json_rows(file) < 2}
    if all(file.name.lower().endswith(".json") for file in parts):
        documents = {file for file in documents if not _n_json_rows(file)}  # here a part may have a single row
    return parts - documents or parts


def _n_json_rows(file: File) -> int:
    """Among its first two lines. Spark calls JSON Lines .json, and so is a manifest called."""
    with file.open() as stream:
        lines = [stream.readline().strip() for _ in range(2)]
    return sum(line.lstrip(b"\xef\xbb\xbf").startswith(b"{") and line.endswith(b"}") for line in lines)


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def _numeric_order(file: File) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(file))


def _refuse_stream(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise UserError(f"{path} is a pipe or a device, which can't be read twice. Save it as a file.")


def _refuse_table_format(folder: Path) -> None:
    """The folder may also be a partition of such a table."""
    folder = folder.resolve()
    while "=" in folder.name or (folder.name == "data" and any(folder.parent.glob("metadata/*.metadata.json"))):
        folder = folder.parent
    _refuse_marked(folder)


def _refuse_marked(folder: Path) -> None:
    for marker, table_format in TABLE_FORMATS.items():
        if any(folder.glob(marker)):
            raise _table_error(folder, table_format)


def _table_error(path: Path, table_format: str) -> UserError:
    return UserError(
        f"{path} is a table in the {table_format} format, whose folder also keeps deleted rows. autoctr doesn't read "
        "that format: export the table as Parquet, or pass it from Python as an Arrow table."
    )


def _raise(error: OSError) -> None:
    raise error
