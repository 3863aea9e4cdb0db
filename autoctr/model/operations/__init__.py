"""The across-field operations, by the names that configs and spaces use."""

from importlib.metadata import entry_points

from autoctr.config import Config
from autoctr.errors import UserError
from autoctr.model.operations.attention import SelfAttention
from autoctr.model.operations.base import Operation
from autoctr.model.operations.bi_interaction import BiInteraction
from autoctr.model.operations.cin import CIN
from autoctr.model.operations.cross import Cross
from autoctr.model.operations.inner_product import InnerProduct
from autoctr.model.operations.lr import LR

REGISTRY: dict[str, type[Operation]] = {
    "attention": SelfAttention,
    "bi_interaction": BiInteraction,
    "cin": CIN,
    "cross": Cross,
    "inner_product": InnerProduct,
    "lr": LR,
}
BUILT_IN = frozenset(REGISTRY)
RESERVED = BUILT_IN | {"fields", "fieldwise", "fgcnn", "dnn", "fusion"}


def register_operation(name: str, operation: type[Operation]) -> None:
    """Make an operation available to spaces and configs, under `architecture.operations.<name>`.

    Args:
        name: An identifier that no built-in part has.
        operation: A subclass of `Operation`.
    """
    if name in RESERVED or not name.isidentifier():
        raise UserError(f"An operation can't be called {name!r}. Use an identifier that no built-in part has.")
    REGISTRY[name] = operation


def added() -> dict[str, type[Operation]]:
    """What another process must register to build the same networks."""
    return {name: operation for name, operation in REGISTRY.items() if name not in BUILT_IN}


def find(name: str) -> type[Operation]:
    if name not in REGISTRY:
        for installed in entry_points(group="autoctr.operations", name=name):
            register_operation(name, installed.load())
    if name not in REGISTRY:
        raise UserError(
            f"architecture.operations.{name}: unknown operation. The known ones are {', '.join(REGISTRY)}. "
            "One of your own must be registered or installed first."
        )
    return REGISTRY[name]


def settings(name: str, given: object) -> Config:
    content = given.content() if isinstance(given, Config) else given or {}
    return find(name).Settings.parse(content, prefix=f"architecture.operations.{name}.")
