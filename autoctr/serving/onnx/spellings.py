"""The spellings that a graph knows for a column's values. It can look a text up, but not rewrite it."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, values
from autoctr.data.encode.categorical import Categorical
from autoctr.data.encode.channels import UNSEEN
from autoctr.data.encode.tables import LookupTables
from autoctr.data.read.column import NO_VALUE, TEXT

CASES = (str.lower, str.upper, str.title)
WORDS = sorted({case(word) for word in NO_VALUE | ids.TRUTHS for case in CASES} | ids.NULLS | {"0.0", "1.0"})


def needs_lowering(encoder: Categorical, tables: LookupTables) -> bool:
    known = tables[encoder.vocabulary].column(0)
    return encoder.folds_case and not pc.ascii_upper(known).equals(known)


def with_ids(encoder: Categorical, tables: LookupTables) -> tuple[pa.Array, np.ndarray]:
    """Texts as the graph will look them up, and the id that the encoder itself gives each."""
    known = tables[encoder.vocabulary].column(0).combine_chunks()
    as_floats = pc.replace_substring_regex(known.filter(values.matches(known, r"^-?\d+$")), "(.+)", r"\1.0")
    accented = known.filter(pc.invert(pc.string_is_ascii(known)))
    if encoder.folds_case:  # the graph lowers only A to Z
        accented = pa.concat_arrays([accented, pc.utf8_upper(accented), pc.utf8_title(accented)])
    composed = pa.array([unicodedata.normalize("NFC", text) for text in accented.to_pylist()], TEXT)
    texts = pa.concat_arrays([known, as_floats, accented, composed, pa.array(WORDS, TEXT)])
    texts = (pc.ascii_lower(texts) if needs_lowering(encoder, tables) else texts).unique()
    found = encoder.look_up(texts, tables)
    return texts.filter(found != UNSEEN), found[found != UNSEEN]
