"""optuna-dashboard, made safe to leave open: it is on loopback, read-only, and deaf to foreign Host headers."""

import json
import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import optuna_dashboard
from optuna.storages import RDBStorage
from optuna.trial import FrozenTrial

from autoctr.config import read_mapping
from autoctr.errors import UserError
from autoctr.study import storage, trials
from autoctr.study.folder import StudyFolder

USUAL_PORT = 8080
ANY_PORT = 0
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port: an SSH tunnel may change it
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"
MAX_IMPORTANCES = 15  # with more bars, the chart drops every second label
# Its own message for a refused change is only "Failed".
NOTICE = (
    b'<div id="autoctr-notice" style="position: fixed; right: 0; bottom: 0; z-index: 1300; padding: 4px 12px; '
    b'font: 14px sans-serif; color: white; background: #374151">Read-only: renaming, deleting and editing will fail. '
    b"The best trial is the one with the largest share in the winner.</div>"
)


def start(folder: StudyFolder, port: int | None) -> str:
    """Returns its address."""
    if not trials.read(folder) and not folder.database.exists():  # reading them finds a damaged database
        raise UserError(f"The study in {folder.path} has no trials yet. Try again in a moment.")
    database = storage.for_reading_as(_WinnerAsBest, folder.database)
    database.folder = folder
    app = _guarded(optuna_dashboard.wsgi(database))
    for candidate in (USUAL_PORT, ANY_PORT) if port is None else (port,):
        with suppress(OSError):
            server = make_server("127.0.0.1", candidate, app, _Server, _QuietHandler)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return f"http://127.0.0.1:{server.server_port}/dashboard/studies/1"
    raise UserError(f"Port {port} is in use or not allowed. Choose another with --port.")


class _WinnerAsBest(RDBStorage):
    """The highest validation AUC may belong to a trial that an export would not use."""

    folder: StudyFolder

    def get_best_trial(self, study_id: int) -> FrozenTrial:
        try:  # not as a FrozenConfig, which would need the user's own operations
            number = read_mapping(self.folder.best)["networks"][0]["trial"]
        except (UserError, LookupError):  # there is none yet, or it is damaged until the next search writes it
            return super().get_best_trial(study_id)
        return self.get_trial(self.get_trial_id_from_study_id_trial_number(study_id, number))


@dataclass
class _Response:
    status: str
    headers: list[tuple[str, str]]
    body: bytes

    @classmethod
    def of(cls, app: WSGIApplication, environ: WSGIEnvironment) -> "_Response":
        response = cls("", [], b"")

        def note(status: str, headers: list[tuple[str, str]], _error: object = None, /) -> Callable[[bytes], object]:
            response.status = status
            response.headers = headers
            return len  # for `write`, which the dashboard doesn't use

        chunks = app(environ, note)
        response.body = b"".join(chunks)
        if hasattr(chunks, "close"):
            chunks.close()
        return response

    @classmethod
    def refusal(cls, reason: str) -> "_Response":
        return cls("403 Forbidden", [("Content-Type", "application/json")], json.dumps({"reason": reason}).encode())


def _guarded(app: WSGIApplication) -> WSGIApplication:
    def guard(environ: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        # A page elsewhere can point a name of its own at 127.0.0.1, and so read the study.
        if not LOCAL_HOST.fullmatch(environ.get("HTTP_HOST", "").lower()):
            response = _Response.refusal("Open this dashboard at 127.0.0.1 or localhost.")
        elif environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            response = _Response.refusal("This dashboard is read-only.")
        else:
            response = _adapted(app, environ)
        respond(response.status, [*response.headers, ("Content-Security-Policy", POLICY)])
        return [response.body]

    return guard


def _adapted(app: WSGIApplication, environ: WSGIEnvironment) -> _Response:
    path = environ["PATH_INFO"]
    if path.startswith("/dashboard"):
        change = _with_notice
    elif path.endswith("/param_importances"):
        change = _only_most_important
    else:
        return _Response.of(app, environ)

    # A browser's copy may come from another optuna-dashboard on this port.
    unconditional = {name: value for name, value in environ.items() if not name.startswith("HTTP_IF_")}
    response = _Response.of(app, unconditional)
    if response.status.startswith("200") and response.body:
        response.body = change(response.body)
        response.headers = [(name, value) for name, value in response.headers if name != "Content-Length"]
    return response


def _with_notice(body: bytes) -> bytes:
    return body.replace(b"</body>", NOTICE + b"</body>")


def _only_most_important(body: bytes) -> bytes:
    by_objective = json.loads(body)["param_importances"]
    return json.dumps({"param_importances": [ranked[:MAX_IMPORTANCES] for ranked in by_objective]}).encode()


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass
