"""optuna-dashboard, made safe to leave open: it is on loopback, read-only, and deaf to foreign Host headers."""

import re
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from socketserver import ThreadingMixIn
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import optuna
import optuna_dashboard

from autoctr.errors import UserError
from autoctr.reporting import figures, findings, tables
from autoctr.study import storage, trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import Results

USUAL_PORT = 8080
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # any port: an SSH tunnel may change it
POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'"


def start(folder: StudyFolder, port: int | None) -> str:
    if not trials.read(folder) and not folder.database.exists():  # reading them finds a damaged database
        raise UserError(f"The study in {folder.path} has no trials yet. Try again in a moment.")
    app = _guarded(optuna_dashboard.wsgi(storage.for_reading(folder.database)))
    for candidate in (USUAL_PORT, 0) if port is None else (port,):
        with suppress(OSError):
            server = make_server("127.0.0.1", candidate, app, _Server, _QuietHandler)
            threading.Thread(target=server.serve_forever, daemon=True).start()
            return f"http://127.0.0.1:{server.server_port}/dashboard/studies/1"
    raise UserError(f"Port {port} is in use or not allowed. Choose another with --port.")


def annotate(results: Results, shared_url: str | None) -> None:
    """Put the operation figures and a note on the winner into the study, where any optuna-dashboard shows them."""
    config, manifest = results.best(), results.folder.manifest
    drawn = {"sets": figures.operation_sets(tables.of_trials(results.trials), results.winner.number)}
    drawn["sets"].update_layout(title="AUC by operation set (trials)")
    note = [f"## Winner: trial {results.winner.number}", f"`{config.summary()}`", config.describe_networks()]
    note += [f"**{role}**: {scores.describe()}" for role, scores in config.scores.items()]
    if summaries := findings.of_parts(results):
        drawn["effects"] = figures.effects(summaries).update_layout(title="The effect of each part (paired trials)")
        rows = [("Part", "Verdict", "Effect", "95% interval"), ("---",) * 4]
        rows += map(findings.cells, summaries, summaries.values())
        note += ["## Evidence", "\n".join(f"| {' | '.join(row)} |" for row in rows), *findings.caveats(summaries)]

    def write(database: optuna.storages.RDBStorage, name: str) -> None:
        study = optuna.load_study(study_name=name, storage=database)
        study.set_user_attr("winner", f"trial {results.winner.number} (the note has more)")
        optuna_dashboard.save_note(study, "\n\n".join(note))
        for key, figure in drawn.items():
            optuna_dashboard.save_plotly_graph_object(
                study, figure.update_layout(margin_t=80, height=460), graph_object_id=key
            )

    with suppress(UserError), results.folder.locked(), storage.errors_explained(results.folder.database):
        write(database := storage.for_writing(results.folder.database), manifest.name)
        storage.close(database, results.folder.database)
        if shared_url:
            write(storage.shared(shared_url), manifest.shared_name)


def _guarded(app: Callable[..., Iterable[bytes]]) -> Callable[..., Iterable[bytes]]:
    def guard(environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        # A page elsewhere can point a name of its own at 127.0.0.1, and so read the study.
        if not LOCAL_HOST.fullmatch(environ.get("HTTP_HOST", "").lower()):
            refusal = "Open this dashboard at 127.0.0.1 or localhost."
        elif environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            refusal = "This dashboard is read-only."
        else:
            return app(
                environ,
                lambda status, headers, *error: respond(
                    status, [*headers, ("Content-Security-Policy", POLICY)], *error
                ),
            )
        respond("403 Forbidden", [("Content-Type", "application/json")])
        return [f'{{"reason": "{refusal}"}}'.encode()]

    return guard


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, *_: object) -> None:
        pass
