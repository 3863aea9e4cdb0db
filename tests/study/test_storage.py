import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import optuna
import pytest

import autoctr
from autoctr.study import storage
from autoctr.study.folder import StudyFolder
from tests import helpers

PASSWORD = "s3cret-Pa55"
INITDB = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)


@pytest.fixture
def postgres():
    if INITDB is None:
        pytest.skip("needs PostgreSQL")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run([Path(INITDB).with_name(program), "-D", "db", *arguments], user=user, cwd=folder, check=True)

        Path(folder, "password").write_text(PASSWORD)
        call("initdb", "--username=team", "--pwfile=password", "--auth=scram-sha-256", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F")
        yield f"postgresql://team:{PASSWORD}@127.0.0.1:{port}/postgres"
        call("pg_ctl", "stop", "-m", "immediate")


def test_a_search_is_kept_in_postgresql_and_its_password_is_not(postgres):
    helpers.clicks().to_csv("clicks.csv", index=False)
    flags = ["--study", "study", "--trials", 3, "--workers", 1, "--storage", postgres]
    done = helpers.run("search", "--dataset", "clicks.csv", *flags)
    shared = optuna.load_study(study_name=None, storage=storage.shared(postgres))
    assert [trial.value for trial in shared.trials] == list(autoctr.open_study("study").trials["valid_auc"])
    assert "Winner" in str(shared._storage.get_study_system_attrs(shared._study_id))
    assert PASSWORD not in done.stdout + done.stderr
    assert not [file for file in Path("study").rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]
    with pytest.raises(autoctr.UserError, match="authentication failed") as refusal:
        storage.shared(postgres.replace(PASSWORD, "wr0ng"))
    assert "wr0ng" not in str(refusal.value)


@pytest.mark.parametrize(("file_system", "journal"), [("ext4", "wal"), ("nfs4", "delete"), ("fuse.sshfs", "delete")])
def test_wal_is_used_on_local_disks_only(file_system, journal, tmp_path, monkeypatch):
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="nfs"),
        SimpleNamespace(mountpoint=str(tmp_path), fstype=file_system),
    ]
    monkeypatch.setattr(storage.psutil, "disk_partitions", lambda all: mounts)
    storage.create(database := tmp_path / "study.db", "name")
    storage.for_writing(database)
    assert sqlite3.connect(database).execute("PRAGMA journal_mode").fetchone() == (journal,)


def test_a_second_search_on_a_folder_is_refused(searched, study_copy):
    with StudyFolder(study_copy).locked():
        done = helpers.run("search", "--dataset", searched.data, "--study", study_copy, *searched.flags, status=2)
    assert "Another search is running" in done.stderr


@pytest.mark.parametrize("name", ["data/notes.txt", "data/label.npy", "database.csv", "lock", "study.yaml"])
def test_a_folder_of_other_files_is_not_taken_over(name):
    (file := Path("mine", name)).parent.mkdir(parents=True)
    file.write_text("keep: this")
    with pytest.raises(autoctr.UserError, match=r"is not a study|study\.yaml"), StudyFolder(Path("mine")).locked():
        pass
    assert file.read_text() == "keep: this" and len(list(Path("mine").iterdir())) == 1
