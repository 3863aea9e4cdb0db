import logging
import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest

from autoctr import UserError
from autoctr.api import child_process


def chatty(number, on_event):
    on_event("working")
    logging.getLogger("autoctr.data").warning("Column %r is odd.", "a")
    print("a stray line")
    return 2 * number


def faulty(kind, on_event):
    if kind == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    raise UserError("Mend it.") if kind == "mistake" else KeyError("a bug")


def endless(on_event):
    try:
        on_event("started")
        time.sleep(60)
    except KeyboardInterrupt:
        on_event("tidying")
        Path("tidied").touch()


def test_events_warnings_and_the_result_arrive(caplog, capfd):
    events = []
    assert child_process.run(chatty, [21], events.append) == 42
    assert events == ["working"] and caplog.messages == ["Column 'a' is odd."]
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("kind", "error", "message"),
    [
        ("mistake", UserError, "Mend it"),
        ("bug", RuntimeError, r"(?s)in faulty.*KeyError: 'a bug'"),
        ("killed", RuntimeError, "killed.*Call again"),
    ],
)
def test_each_fault_is_told_as_what_it_is(kind, error, message):
    with pytest.raises(error, match=message):
        child_process.run(faulty, [kind], print)


def test_an_interrupted_caller_waits_while_the_child_tidies_up():
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        child_process.run(endless, [], interrupt)
    assert Path("tidied").exists()


def test_it_runs_in_a_daemon():
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(child_process.run, (chatty, [1], len)) == 2
