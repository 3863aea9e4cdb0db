"""What every across-field operation provides."""

from typing import Any, ClassVar

from torch import nn

from autoctr.config import Config


class Operation(nn.Module):
    """Maps fields [B, F, D] to [B, d_out]. A subclass sets `d_out` in its constructor and defines `forward`."""

    Settings: ClassVar[type[Config]] = Config
    feeds_dnn: ClassVar[bool] = False  # its output joins the DNN's input, not the fusion network's
    d_own_table: ClassVar[int] = 0  # if set, it reads embeddings of its own of this width

    d_out: int

    def __init__(self, settings: Any, n_fields: int, d: int) -> None:
        super().__init__()

    def initial_weight(self, has_normalised_fields: bool) -> float | None:
        """The weight that each of its outputs starts with in the logit. None leaves them small and random."""
        return None
