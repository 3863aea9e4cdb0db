"""Lengths of time, as a user writes them."""

import re

from autoctr.errors import UserError

UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


def seconds(duration: str | float | None, flag: str) -> float | None:
    """90, 90s, 10m, 2h or 1h30m."""
    if not isinstance(duration, str):
        return duration
    text = re.sub(r"\s|(?<=[smhd])(ec|in|our|r|ay)(ond|ute)?s?", "", duration.lower())
    if not re.fullmatch(r"(\d+(\.\d+)?[smhd])+|\d+(\.\d+)?", text):
        raise UserError(f"{flag} {duration!r} is not a duration. Write it like 90s, 10m or 2h.")
    return sum(float(number) * UNITS[unit or "s"] for number, unit in re.findall(r"([\d.]+)([smhd]?)", text))


def describe(length: int) -> str:
    """In the largest unit that divides it."""
    return next(f"{length // size}{unit}" for unit, size in UNITS.items() if length % size == 0)
