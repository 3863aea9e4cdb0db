"""Opening Optuna's storages: the folder's SQLite file, and a team's database."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import optuna
import psutil
import sqlalchemy
from optuna.storages import RDBStorage

from autoctr.errors import Damaged, UserError
from autoctr.files import replacing

NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afp", "fuse", "lustre", "gpfs", "ceph", "gluster", "beegfs", "afs", "9p")
BUSY_SECONDS = 60  # that a connection waits for another one's write
CLOSING_SECONDS = 0.1  # a reader that is still there may stay for hours
CONNECT_SECONDS = 5  # for a team's database to answer
ERRORS = (sqlalchemy.exc.SQLAlchemyError, optuna.exceptions.StorageInternalError, sqlite3.Error)


@contextmanager
def errors_explained(database: Path) -> Iterator[None]:
    try:
        yield
    except ERRORS as error:
        cause: BaseException = error
        while cause.__cause__:  # only the innermost one knows that the disk is full
            cause = cause.__cause__
        if re.search("malformed|not a database|no such (table|column)", str(cause)):
            raise Damaged(database, cause) from None
        raise UserError(f"Cannot use {database}: {cause}. Mend that, and run the same command again.") from None


def create(database: Path, name: str) -> None:
    with replacing(database) as draft:
        storage = RDBStorage(_url(draft, "rwc"))
        study = optuna.create_study(storage=storage, study_name=name, direction="maximize")
        storage.set_study_system_attr(study._study_id, "study:metric_names", ["validation AUC"])
        storage.engine.dispose()


def for_reading(database: Path) -> RDBStorage:
    return for_reading_as(RDBStorage, database)


def for_reading_as[Storage: RDBStorage](kind: type[Storage], database: Path) -> Storage:
    return _open(kind, database, "ro")


def for_writing(database: Path) -> RDBStorage:
    """In WAL mode readers never block the writer. It needs shared memory, which a network file system lacks."""
    _set_journal(database, "DELETE" if is_on_network(database) else "WAL")
    return _open(RDBStorage, database, "rw")


def close(storage: RDBStorage, database: Path) -> None:
    """Fold the log back into the one file, unless a dashboard still has it open."""
    storage.remove_session()
    storage.engine.dispose()
    with suppress(sqlite3.OperationalError):
        _set_journal(database, "DELETE", timeout=CLOSING_SECONDS)


def shared(url: str) -> RDBStorage:
    try:
        return RDBStorage(url, engine_kwargs={"pool_pre_ping": True, "connect_args": _timeout(url)})
    except ImportError:
        details = " Install its driver: pip install 'psycopg[binary]'"
    except sqlalchemy.exc.StatementError as error:
        details = f" {str(error.orig).splitlines()[0]}"
    except (ValueError, sqlalchemy.exc.SQLAlchemyError):  # their messages may hold the password
        details = ""
    raise UserError(f"Cannot open the --storage database {without_password(url)}.{details}")


def without_password(url: str) -> str:
    try:
        parsed = sqlalchemy.make_url(url)
    except (ValueError, sqlalchemy.exc.ArgumentError):
        return "(not a URL)"
    # An unescaped @ in a password leaves its tail in the host.
    return f"{parsed.drivername}://{(parsed.host or '').rpartition('@')[2]}/{parsed.database or ''}"


def is_on_network(path: Path) -> bool:
    mounts = [mount for mount in psutil.disk_partitions(all=True) if path.resolve().is_relative_to(mount.mountpoint)]
    if not mounts:
        return False
    innermost = max(reversed(mounts), key=lambda mount: len(mount.mountpoint))  # of two on one path, the later counts
    return innermost.fstype.startswith(NETWORK_FILE_SYSTEMS)


def _open[Storage: RDBStorage](kind: type[Storage], database: Path, mode: str) -> Storage:
    options = {"connect_args": {"timeout": BUSY_SECONDS}}
    return kind(_url(database, mode), options, skip_compatibility_check=True, skip_table_creation=True)


def _timeout(url: str) -> dict[str, int]:
    return {"connect_timeout": CONNECT_SECONDS} if url.startswith("postgresql") else {}


def _url(database: Path, mode: str) -> str:
    # SQLAlchemy unquotes the path once, and SQLite once more.
    return f"sqlite:///file:{quote(quote(str(database.resolve())))}?mode={mode}&uri=true"


def _set_journal(database: Path, mode: str, timeout: float = BUSY_SECONDS) -> None:
    with closing(sqlite3.connect(database, timeout=timeout)) as connection:
        connection.execute(f"PRAGMA journal_mode={mode}")
