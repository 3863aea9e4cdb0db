"""Architecture search for click-through-rate models. See docs/python.md.

The names are imported on first use, so that the command line starts quickly and scoring needs neither Ray nor Optuna.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autoctr.api.estimator import CTRClassifier as CTRClassifier
    from autoctr.api.functions import inspect, load, open_study, sample, search, train
    from autoctr.api.model import Model
    from autoctr.api.study import Study
    from autoctr.config import Config
    from autoctr.errors import UserError
    from autoctr.model.operations import Operation, register_operation

__all__ = [
    "Config",
    "Model",
    "Operation",
    "Study",
    "UserError",
    "inspect",
    "load",
    "open_study",
    "register_operation",
    "sample",
    "search",
    "train",
]
_HOMES = {
    "CTRClassifier": "api.estimator",  # not in __all__, as it needs scikit-learn
    "Config": "config",
    "Model": "api.model",
    "Operation": "model.operations",
    "Study": "api.study",
    "UserError": "errors",
    "register_operation": "model.operations",
}


def __getattr__(name: str) -> object:
    if name not in (*__all__, *_HOMES):
        raise AttributeError(f"module 'autoctr' has no attribute {name!r}")
    return getattr(import_module(f"autoctr.{_HOMES.get(name, 'api.functions')}"), name)


def __dir__() -> list[str]:
    return __all__
