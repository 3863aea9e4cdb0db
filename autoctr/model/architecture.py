"""The one config that describes every network. Named models are presets of it."""

from typing import Any, Literal

from pydantic import Field, SerializeAsAny, field_validator

from autoctr.config import Config
from autoctr.model import operations as registry
from autoctr.model.fgcnn import FGCNNSettings
from autoctr.model.fieldwise import FieldwiseSettings


class DNNSettings(Config):
    depth: int = Field(2, ge=1, le=16)
    width: int = Field(128, ge=1, le=8192)
    batch_norm: bool = True
    dropout: float = Field(0.1, ge=0, le=0.95)


class FusionSettings(Config):
    """It shares the DNN's batch norm and dropout. At depth 0 it is a weighted sum."""

    depth: int = Field(0, ge=0, le=16)
    width: int = Field(64, ge=1, le=8192)


class Architecture(Config):
    d_embedding: int = Field(16, ge=1, le=1024)
    embedding_norm: bool = False
    pooling: Literal["mean", "sum"] = "mean"
    fieldwise: FieldwiseSettings | None = None
    fgcnn: FGCNNSettings | None = None
    dnn: DNNSettings = Field(default_factory=DNNSettings)
    operations: dict[str, SerializeAsAny[Config]] = Field(default_factory=dict)
    fusion: FusionSettings = Field(default_factory=FusionSettings)

    @field_validator("operations", mode="before")
    @classmethod
    def _settings_by_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        return {name: registry.settings(name, given[name]) for name in sorted(given, key=str)}

    @property
    def parts(self) -> list[str]:
        """The optional parts that are present."""
        stages = {"fieldwise": self.fieldwise, "fgcnn": self.fgcnn}
        return [*(name for name in stages if stages[name]), *self.operations, *["fusion"] * (self.fusion.depth > 0)]

    def without(self, *parts: str) -> "Architecture":
        absent = {"fieldwise": None, "fgcnn": None, "fusion": FusionSettings()}
        operations = {name: settings for name, settings in self.operations.items() if name not in parts}
        return self.replace(operations=operations, **{part: absent[part] for part in parts if part in absent})

    def summary(self) -> str:
        return " + ".join(["dnn", *self.parts])
