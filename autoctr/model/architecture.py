"""The one config that describes every network. Named models are presets of it."""

from typing import Any, Literal

from pydantic import Field, SerializeAsAny, field_validator

from autoctr.config import Config
from autoctr.model import operations as registry
from autoctr.model.fgcnn import FGCNNSettings
from autoctr.model.fieldwise import FieldwiseSettings
from autoctr.model.target_attention import TargetAttentionSettings

OPTIONAL_STAGES = ("target_attention", "fieldwise", "fgcnn")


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
    target_attention: TargetAttentionSettings | None = None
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
        stages = [name for name in OPTIONAL_STAGES if getattr(self, name)]
        fusion = ["fusion"] if self.fusion.depth else []
        return [*stages, *self.operations, *fusion]

    def without(self, *parts: str) -> "Architecture":
        absent = dict.fromkeys(OPTIONAL_STAGES) | {"fusion": FusionSettings()}
        operations = {name: settings for name, settings in self.operations.items() if name not in parts}
        return self.replace(operations=operations, **{part: absent[part] for part in parts if part in absent})

    def summary(self) -> str:
        return " + ".join(["dnn", *self.parts])
