"""Column names, which match whatever their case, padding or punctuation."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache

from autoctr.errors import UserError

MAX_COLUMNS = 2_000


def positional(n_columns: int) -> list[str]:
    return [f"column_{i + 1}" for i in range(n_columns)]


def tidy(names: Sequence[str]) -> list[str]:
    """Strip the names, name the unnamed by position, and refuse repeats."""
    if len(names) > MAX_COLUMNS:
        raise UserError(f"It has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Drop some.")
    tidied = [name.strip() or fallback for name, fallback in zip(names, positional(len(names)))]
    if repeated := [name for name, count in Counter(tidied).items() if count > 1]:
        raise UserError(f"More than one column is named {repeated[0]!r}. Rename or drop one.")
    return tidied


def words(name: str) -> list[str]:
    """userID, user_id and "User Id" all give ["user", "id"]."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


@lru_cache(4 * MAX_COLUMNS)
def key(name: str) -> str:
    return "".join(words(name))


def find(name: str, among: Collection[str]) -> str | None:
    if name in among:
        return name
    matches = [other for other in among if key(name) and key(other) == key(name)]
    return matches[0] if len(matches) == 1 else None


def require(name: str, among: Collection[str], asked_by: str) -> str:
    if (found := find(name, among)) is None:
        raise UserError(f"{asked_by} names {name!r}, but the columns are {listed(among)}.")
    return found


def listed(names: Collection[str], limit: int = 40) -> str:
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(repr(name) for name in list(names)[:limit]) + more
