"""The work that needs Ray, and a way to run it without touching the caller's environment, signals or Ray."""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import cloudpickle

from autoctr.errors import UserError
from autoctr.searching import run
from autoctr.searching.request import OnEvent, SearchRequest


def search(request: SearchRequest, on_event: OnEvent) -> tuple[Path, bool]:
    path, finished = run.search(request, on_event)
    if finished:
        _publish(path, request.storage, on_event)
    return path, finished


def ablate(study: Path | None, n_seeds: int, with_columns: bool, address: str | None, on_event: OnEvent) -> Path:
    path = run.ablate(study, n_seeds, with_columns, address, on_event)
    _publish(path, None, on_event)
    return path


def _publish(path: Path, storage: str | None, on_event: OnEvent) -> None:
    from autoctr.reporting import dashboard, page
    from autoctr.study.folder import StudyFolder
    from autoctr.study.results import Results

    on_event("Writing the report")
    results = Results(StudyFolder(path))
    page.write(results, results.folder.report, on_event)
    dashboard.annotate(results, storage)


def in_own_process[Result](job: Callable[..., Result], arguments: Sequence[object], on_event: OnEvent) -> Result:
    """Run `job(*arguments, on_event)` in a child. Events and the outcome come back through its standard output."""
    registry = sys.modules.get("autoctr.model.operations")
    operations = cloudpickle.dumps(registry.added()) if registry and registry.added() else None
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)}
    command, pipe = [sys.executable, "-m", __name__], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment) as child:
        assert child.stdin and child.stdout
        try:
            child.stdin.write(pickle.dumps((job, arguments, operations)))
            child.stdin.flush()
            while (message := pickle.load(child.stdout))[0] == "event":
                on_event(message[1])
        except (EOFError, BrokenPipeError):
            raise RuntimeError(f"autoctr's process ended with status {child.wait()}. Call again to resume.") from None
        except BaseException:
            child.send_signal(signal.SIGINT)
            child.stdout.read()  # until it has tidied up
            raise
        child.wait()
    if message[0] == "error":
        raise message[1]
    return message[1]


def _serve() -> None:
    job, arguments, operations = pickle.load(sys.stdin.buffer)
    channel, lock = os.fdopen(os.dup(1), "wb", buffering=0), threading.Lock()
    os.dup2(2, 1)  # stray prints must not land among the messages

    def send(*message: Any) -> None:
        with lock:
            channel.write(pickle.dumps(message))

    def stop_with_parent() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=stop_with_parent, daemon=True).start()
    if operations:
        from autoctr.model.operations import REGISTRY

        REGISTRY.update(pickle.loads(operations))
    try:
        send("result", job(*arguments, lambda event: send("event", event)))
    except (UserError, OSError, KeyboardInterrupt) as error:
        send("error", error)


if __name__ == "__main__":
    _serve()
