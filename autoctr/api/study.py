"""A study, finished or still running."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from autoctr.api import jobs
from autoctr.api.model import Model
from autoctr.api.options import PathLike
from autoctr.reporting import findings, tables
from autoctr.reporting.console import Display
from autoctr.serving.frozen import FrozenConfig
from autoctr.study import trials
from autoctr.study.folder import StudyFolder
from autoctr.study.results import Results


class Study:
    """Every property reads the folder afresh."""

    def __init__(self, study: PathLike | None = None) -> None:
        self.path = StudyFolder.find(None if study is None else Path(study)).path
        self._folder = StudyFolder(self.path.resolve())

    def __repr__(self) -> str:
        return f"Study({str(self.path)!r})"

    @property
    def winner(self) -> FrozenConfig:
        return Results(self._folder).best()

    @property
    def trials(self) -> pd.DataFrame:
        """One row for each trial, with its scores, costs and sampled values."""
        return tables.of_trials(trials.read(self._folder))

    def summary(self) -> dict[str, Any]:
        """What `autoctr search --json` prints. A figure that doesn't exist yet is None."""
        results = Results(self._folder)
        config = results.best() if results.finalists else None
        valid, test = (config.scores.get(role) if config else None for role in ("valid", "test"))
        states = Counter(trial.state.name.lower() for trial in results.trials)
        return {
            "study": str(self.path),
            "best_trial": config and config.networks[0].trial,
            "operations": config and config.summary(),
            "networks": config and len(config.networks),
            "valid_auc": valid and valid.auc,
            "test_auc": test and test.auc,
            "test_auc_interval": test and test.interval,
            "test_caveat": test and test.caveat,
            "test_logloss": test and test.logloss,
            "test_gauc": test and test.gauc,
            "time": self._folder.manifest.reading.time,
            "periods": {role: list(period) for role, period in (self._folder.manifest.data.periods or {}).items()},
            "trials": {"complete": 0, "pruned": 0, "fail": 0} | states,
            "training_seconds": findings.training_seconds(results),
            "evidence": findings.of_parts(results),
            "logistic_regression": findings.of_baseline(results),
            "covers": config and config.covers and config.covers.content(),
            "refresh_gains": findings.of_refreshing(results),
        }

    def export(
        self,
        output: PathLike,
        *,
        trial: int | None = None,
        ensemble: bool = False,
        onnx: bool = False,
        quiet: bool = True,
    ) -> Model:
        """Write the winner, another trial or a blend of the finalists as a model folder."""
        with Display(quiet) as display:
            Results(self._folder).export(Path(output).expanduser(), trial, ensemble, onnx, display)
        return Model(output)

    def report(self, output: PathLike | None = None) -> Path:
        """Write the HTML report, or the trials table if `output` ends in .csv."""
        from autoctr.reporting import page

        path = self.path / self._folder.report.name if output is None else Path(output).expanduser()
        if path.suffix.lower() == ".csv":
            tables.write_csv(self.trials, path)
        else:
            page.write(Results(self._folder), path)
        return path

    def ablate(
        self, *, seeds: int = 3, columns: bool = False, address: str | None = None, quiet: bool = False
    ) -> pd.DataFrame:
        """Retrain the winner without each part, and maybe each column, and return what each removal costs."""
        with Display(quiet) as display:
            jobs.in_own_process(jobs.ablate, [self._folder.path, seeds, columns, address], display)
        return self.ablation

    @property
    def ablation(self) -> pd.DataFrame:
        """The table of the last `ablate`, which is empty if there was none for this winner."""
        return tables.of_ablation(Results(self._folder))

    def dashboard(self, port: int | None = None) -> str:
        """Serve optuna-dashboard from a background thread for as long as this process lives. Returns its address."""
        from autoctr.reporting import dashboard

        return dashboard.start(self._folder, port)
