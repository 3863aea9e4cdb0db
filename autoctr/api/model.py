"""The model that users load."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from autoctr.data.read.source import Rows, open_source
from autoctr.data.read.table import OnProgress
from autoctr.errors import UserError
from autoctr.serving import onnx
from autoctr.serving.contents import Contents, check_output
from autoctr.serving.model import ScoringModel

if TYPE_CHECKING:
    from autoctr.training.update import Update


class Model(ScoringModel):
    """A model folder, loaded. `config` is its frozen config.

    Args:
        folder: What `autoctr export` or `autoctr train` wrote.
        device: A torch device, such as "cpu". By default it is the GPU, if there is one.
    """

    def update(
        self,
        rows: Rows,
        output: str | os.PathLike[str],
        on_progress: OnProgress = lambda _: None,
        *,
        time_format: str | None = None,
    ) -> "Update":
        """Learn from labelled rows that come after all that this model has counted, and write the new model.

        This object stays as it is.

        Args:
            rows: As for `predict`, with the label.
            output: The model folder to write, which may be this model's own.
            on_progress: Is called with a line of text now and then.
            time_format: How the rows spell ambiguous dates, such as "%d/%m/%Y".
        """
        from autoctr.training import update

        if self._catalog.clock is None:
            raise UserError(
                f"The model in {self._folder} can't be updated, as only one that this version has trained on a log "
                "split by time knows which rows it has counted. Train it again with `autoctr train --time COL`."
            )
        output = Path(output).expanduser()
        check_output(output)
        run = self._labelled_pass(open_source(rows), time_format)
        labelled = self._read_labelled(run, on_progress)
        contents = Contents(self.config, self._catalog, self._tables, self._scorer.weights())
        has_onnx = (self._folder / onnx.GRAPH).exists()
        return update.update(contents, self._catalog_for(run), labelled, output, has_onnx, on_progress)
