"""The frozen config: all that it takes to read a model's weights, or to train it again."""

import platform
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from pydantic import Field, model_validator

from autoctr.config import FORMAT_VERSION, Config, LineEach, compact_yaml, rounded
from autoctr.data.columns.schema import Schema
from autoctr.data.dataset import Provenance
from autoctr.metrics import Calibration, Scores
from autoctr.serving.design import Design


class Refit(Config):
    """A second training, on the training and validation rows together. Its weights are the ones that score."""

    seed: int = Field(ge=0)
    n_steps: int = Field(ge=1)


class Member(Design):
    """One trained network."""

    trial: int | None = None
    share: float = 1  # of the blended logit
    seed: int = Field(0, ge=0)
    n_steps: int | None = Field(None, ge=1)
    n_threads: int | None = Field(None, ge=1, le=1024)  # they change the order of float sums, and so the weights
    refit: Refit | None = None

    @property
    def design(self) -> Design:
        return Design(encoding=self.encoding, architecture=self.architecture, recipe=self.recipe)

    @property
    def trial_number(self) -> int:
        """For a member of a study, which always comes from a trial."""
        assert self.trial is not None
        return self.trial


class Coverage(Config):
    """The rows of a timed log that the exported model has learnt from."""

    first: str
    last: str
    rows: int
    updates: int = 0  # since the export

    @classmethod
    def of(cls, data: Provenance, roles: Sequence[str]) -> Self:
        periods = [data.periods[role] for role in roles if data.periods and role in data.periods]
        return cls(
            first=min((first for first, _ in periods), key=_sort_key),
            last=max((last for _, last in periods), key=_sort_key),
            rows=sum(data.rows[role] for role in roles),
        )


class FrozenConfig(Config):
    format_version: int = FORMAT_VERSION
    networks: tuple[Member, ...] = Field(min_length=1)
    calibration: Calibration
    scores: dict[str, Scores]  # for `valid` and, once they have been looked at, `test`
    covers: Coverage | None = None
    max_params: int | None = None  # that later rows' new ids must not take it past
    reading: Schema
    data: Provenance
    versions: dict[str, str] = Field(default_factory=lambda: library_versions())

    @model_validator(mode="after")
    def _share_their_encoders(self) -> Self:
        if len({member.refit is None for member in self.networks}) > 1:
            raise ValueError("either every network has a `refit`, or none")
        return self

    def as_yaml(self) -> str:
        """For a reviewer: a design's settings a line each, and whatever a retrain changes in few lines."""
        content = self.content()
        content["networks"] = [_design_first(member) for member in content["networks"]]
        content["scores"] = {
            role: {name: rounded(figure) for name, figure in scores.items()}
            for role, scores in content["scores"].items()
        }
        return f"# {self._count_of_networks}: {self.summary()}\n{compact_yaml(content)}"

    @property
    def is_refit(self) -> bool:
        return self.networks[0].refit is not None

    @property
    def learns_test_rows(self) -> bool:
        """Then its test scores are from before it did."""
        return self.covers is not None and "test" in self.data.cut_roles

    @property
    def parts(self) -> list[str]:
        """The optional ones that any of its networks has."""
        return list(dict.fromkeys(part for member in self.networks for part in member.architecture.parts))

    @property
    def _count_of_networks(self) -> str:
        return "One network" if len(self.networks) == 1 else f"A blend of {len(self.networks)} networks"

    def summary(self) -> str:
        return " + ".join(["dnn", *self.parts])

    def describe_networks(self) -> str:
        text = self._count_of_networks
        numbers = dict.fromkeys(str(member.trial) for member in self.networks if member.trial is not None)
        if numbers:
            text += f" from trial{'s' if len(numbers) > 1 else ''} {', '.join(numbers)}"
        if self.is_refit:
            text += ", refitted on the training and validation rows. The validation score is from before the refit"
        return f"{text}."


def _design_first(member: dict[str, Any]) -> dict[str, Any]:
    return {name: LineEach(member.pop(name)) for name in ("architecture", "encoding", "recipe")} | member


def _sort_key(time: str) -> float | str:
    """A time is described as a plain number, or as a date that sorts as text."""
    try:
        return float(time)
    except ValueError:
        return time


def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in ("autoctr", "torch", "numpy")}


def weights_file(folder: Path, index: int) -> Path:
    return folder / f"network-{index}.safetensors"
