"""Running a job in a process of its own, so that Ray leaves the caller's environment and signals alone.

The child is not a `multiprocessing.Process`. That would run the caller's script a second time, and can't be started
from a daemon, such as a worker of `multiprocessing.Pool`.
"""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import QueueHandler
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cloudpickle

from autoctr.errors import UserError
from autoctr.searching.request import OnEvent

STANDARD_ERROR = 2


@dataclass(frozen=True)
class Call:
    job: Callable[..., Any]
    arguments: Sequence[object]
    operations: bytes | None  # the user's own, pickled by value


@dataclass(frozen=True)
class Reply:
    result: Any = None
    error: BaseException | None = None


def run[Result](job: Callable[..., Result], arguments: Sequence[object], on_event: OnEvent) -> Result:
    """Returns `job(*arguments, on_event)`. Its events, warnings and errors arrive here."""
    connection, childs_end = Pipe()
    with connection, _start(childs_end) as child:
        try:
            connection.send(Call(job, arguments, _users_operations()))
            reply = _relay(connection, on_event)
        except (EOFError, ConnectionError):
            connection.close()
            raise RuntimeError(_describe_loss(child.wait())) from None
        except BaseException:
            connection.close()  # which the child takes as Ctrl-C
            child.wait()  # until it has tidied up
            raise
        child.wait()
    if reply.error:
        raise reply.error
    return reply.result


def _start(childs_end: Connection) -> subprocess.Popen[bytes]:
    python_path = os.pathsep.join(str(Path(entry).resolve()) for entry in sys.path)
    with childs_end:
        return subprocess.Popen(
            [sys.executable, "-c", f"from {__name__} import serve; serve({childs_end.fileno()})"],
            stdin=subprocess.DEVNULL,
            stdout=STANDARD_ERROR,  # stray prints must not land in the caller's results
            pass_fds=[childs_end.fileno()],
            env=os.environ | {"PYTHONPATH": python_path},
        )


def _users_operations() -> bytes | None:
    registry = sys.modules.get("autoctr.model.operations")  # importing it would import torch
    if registry is None or not registry.added():
        return None
    return cloudpickle.dumps(registry.added())


def _relay(connection: Connection, on_event: OnEvent) -> Reply:
    while True:
        message = connection.recv()
        if isinstance(message, Reply):
            return message
        if not isinstance(message, logging.LogRecord):
            on_event(message)
        elif (logger := logging.getLogger(message.name)).isEnabledFor(message.levelno):
            logger.handle(message)


def _describe_loss(status: int) -> str:
    if status == -signal.SIGKILL:
        return "autoctr's process was killed, perhaps for lack of memory. Call again to resume."
    return f"autoctr's process ended with status {status}. What it printed to standard error may say why."


class _Parent:
    """As the child sees it. Any thread may send."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def send(self, message: object) -> None:
        with self._lock, suppress(ConnectionError):  # a parent that has gone is dealt with below
            self._connection.send(message)

    def interrupt_when_gone(self) -> None:
        self._connection.poll(timeout=None)  # it sends nothing more, so this is the end of the pipe
        os.kill(os.getpid(), signal.SIGINT)


def serve(descriptor: int) -> None:
    """The child's side."""
    os.set_inheritable(descriptor, False)  # Ray's processes would keep the pipe open after this one's death
    connection = Connection(descriptor)
    call: Call = connection.recv()
    parent = _Parent(connection)
    threading.Thread(target=parent.interrupt_when_gone, daemon=True).start()
    queue: Any = SimpleNamespace(put_nowait=parent.send)
    logging.getLogger("autoctr").addHandler(QueueHandler(queue))
    parent.send(_reply_to(call, parent.send))


def _reply_to(call: Call, on_event: OnEvent) -> Reply:
    try:
        if call.operations:
            from autoctr.model.operations import REGISTRY

            REGISTRY.update(pickle.loads(call.operations))
        return Reply(result=call.job(*call.arguments, on_event))
    except (UserError, OSError, KeyboardInterrupt) as error:
        return Reply(error=error)
    except Exception:  # as text, because not every error can be unpickled
        return Reply(error=RuntimeError(f"autoctr's process failed:\n{traceback.format_exc()}"))
