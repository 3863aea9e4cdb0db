"""A study, finished or still running."""

from pathlib import Path
from typing import Any

import pandas as pd

from autoctr.api import child_process, jobs
from autoctr.api.model import Model
from autoctr.api.options import PathLike
from autoctr.errors import UserError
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

    def design(self, trial: int) -> dict[str, Any]:
        """A trial's design and seed, whatever became of it. Saved as YAML, it is a config that `train` takes.

        Args:
            trial: Its number.
        """
        known = trials.read(self._folder)
        if not 0 <= trial < len(known):
            raise UserError(f"The study has no trial {trial}. It has {len(known)}, numbered from 0.")
        return trials.record(known[trial]).member

    def summary(self) -> dict[str, Any]:
        """What `autoctr search --json` prints. A figure that doesn't exist yet is None."""
        return {"study": str(self.path)} | findings.summary(Results(self._folder))

    def export(
        self,
        output: PathLike,
        *,
        trial: int | None = None,
        ensemble: bool = False,
        onnx: bool = False,
        quiet: bool = True,
    ) -> Model:
        """Write the winner, another trial or a blend of the finalists as a model folder.

        Args:
            output: The model folder to write. Only an earlier model is replaced.
            trial: This trial's network, and not the winner. It gets no test score.
            ensemble: A blend of the best trials as they were trained, and not the winner.
            onnx: Also writes model.onnx.
            quiet: Hides the progress.
        """
        with Display(quiet) as display:
            Results(self._folder).export(Path(output).expanduser(), trial, ensemble, onnx, display)
        return Model(output)

    def report(self, output: PathLike | None = None) -> Path:
        """Write the HTML report, or the trials table if `output` ends in .csv. Returns its path.

        Args:
            output: By default it is report.html in the study's folder.
        """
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
        """Retrain the winner's leading trial without each part in turn, and return what each removal costs.

        Args:
            seeds: Runs of each variant. It takes two to tell an effect from noise.
            columns: Also removes each column in turn.
            address: HOST:PORT of a Ray cluster to run on.
            quiet: Hides the progress.
        """
        with Display(quiet) as display:
            child_process.run(jobs.ablate, [self._folder.path, seeds, columns, address], display)
        return self.ablation

    @property
    def ablation(self) -> pd.DataFrame:
        """The table of the last `ablate`, which is empty if there was none for this winner."""
        return tables.of_ablation(Results(self._folder))

    def dashboard(self, port: int | None = None) -> str:
        """Serve optuna-dashboard from a background thread for as long as this process lives. Returns its address.

        Args:
            port: By default it is 8080 or, if that is taken, any free one.
        """
        from autoctr.reporting import dashboard

        return dashboard.start(self._folder, port)
