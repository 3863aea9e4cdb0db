"""Starting a private Ray that listens on loopback only and contacts nobody, or joining the user's cluster.

This changes the process's environment, so it runs only in autoctr's own processes.
"""

import io
import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from autoctr.errors import UserError
from autoctr.files import scratch_folder
from autoctr.searching import janitor

QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}
PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # despite its name: bind to 127.0.0.1, on any system
    "RAY_AUTH_MODE": "token",  # other users of this machine can reach loopback too
    "RAY_task_events_report_interval_ms": "0",
    "RAY_enable_metrics_collection": "0",
    "RAY_worker_niceness": "0",
    "RAY_enable_worker_prestart": "0",  # Tune can't use those, as it gives its workers variables of their own
    "RAY_prestart_worker_first_driver": "0",
}
OBJECT_STORE_BYTES = 256 << 20  # little is needed, as the data is mapped from disk and large weights spill
MAX_FOLDER_BYTES = 33  # a socket's path has up to 103, and Ray adds 70
# Tune would hand these to every worker, also on a shared cluster.
CREDENTIALS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SECURITY_TOKEN", "AWS_SESSION_TOKEN")


def configure(address: str | None, device: str = "auto") -> None:
    """Ray reads these as it is imported."""
    if "ray" in sys.modules and os.environ.get("RAY_AIR_NEW_OUTPUT") != "0":
        raise RuntimeError("Ray was imported before its safe settings were in place.")
    os.environ.update(QUIET if address else QUIET | PRIVATE | {"RAY_AUTH_TOKEN": secrets.token_hex(32)})
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # after each of SciPy's small fits, a second thread would spin on a core
    for name in CREDENTIALS:
        os.environ.pop(name, None)
    if device == "cpu":  # for this process too, which scores the winner
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    import ray  # noqa: F401


@contextmanager
def connected(address: str | None) -> Iterator[Path]:
    """Yields a scratch folder for Tune. `configure` comes first."""
    import ray

    quiet: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.CRITICAL}
    # Ray prints news of lost nodes whatever it is told, and standard output is for the result.
    with (
        scratch_folder() as scratch,
        _short_name(scratch) as short_name,
        janitor.watching(scratch),
        redirect_stdout(io.StringIO()),
    ):
        try:
            if address:
                _check_reachable(address)
                try:
                    ray.init(address, **quiet)
                except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
                    raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from None
            else:
                _disable_services()
                ray.init(
                    "local",
                    num_cpus=n_cores(),
                    include_dashboard=False,
                    object_store_memory=OBJECT_STORE_BYTES,
                    _temp_dir=str(short_name / "r"),  # Ray opens its own folder to everyone
                    **quiet,
                )
            yield scratch
        finally:
            ray.shutdown()


@contextmanager
def _short_name(folder: Path) -> Iterator[Path]:
    """Ray's sockets allow only a short path. So a long one is reached by a link, and still holds the files."""
    if len(bytes(folder)) <= MAX_FOLDER_BYTES:
        yield folder
        return
    with scratch_folder(Path("/tmp")) as holder:
        (holder / "t").symlink_to(folder)
        yield holder / "t"


def n_cores() -> int:
    """Within the container's quota and the process's affinity."""
    from ray._private.utils import get_num_cpus

    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return max(1, min(allowed, int(get_num_cpus(override_docker_cpu_warning=True))))


def _disable_services() -> None:
    """The API server asks cloud metadata addresses who it is, and has no switch. The others are idle weight."""
    from ray._private.node import Node

    for name in ("start_api_server", "start_monitor", "start_log_monitor"):
        if not hasattr(Node, name):
            raise RuntimeError(f"This Ray has no {name}, so autoctr can't start it safely. Install Ray 2.61.")
        setattr(Node, name, lambda *_, **__: None)


def _check_reachable(address: str) -> None:
    """Ray would retry for minutes."""
    host, _, port = address.rpartition(":")
    if address == "auto":
        return
    if "://" in address or not port.isdigit():
        raise UserError(f"--address {address!r} should be HOST:PORT or auto. Run autoctr on a node of the cluster.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise UserError(f"No Ray cluster answers at {address} ({error}). Check the address, or leave it out.") from None
