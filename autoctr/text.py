"""Keeping users' text from acting as anything else, in a terminal or a spreadsheet."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pyarrow as pa


def printable(line: str) -> str:
    """Control characters, and so escape sequences, are spelled out."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in line)


def as_cells(texts: "pa.Array") -> "pa.Array":
    """An apostrophe goes before anything that starts like a formula and is not just a number."""
    import pyarrow.compute as pc

    is_number = pc.match_substring_regex(texts, r"^[-+][\d.,]*([eE][-+]?\d+)?$")
    return pc.if_else(is_number, texts, pc.replace_substring_regex(texts, r"^([\t\r]|\s*[=@+-])", r"'\1"))
