"""Finding texts in vocabularies, however they are spelled."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoctr.data.columns import ids, values
from autoctr.data.encode.bundle import Bundle
from autoctr.data.encode.channels import FIRST_ID, MISSING, UNSEEN
from autoctr.data.encode.tables import LookupTables


class Reader(Protocol):
    @property
    def vocabulary(self) -> str: ...
    @property
    def folds_case(self) -> bool: ...


def look_up(readers: Sequence[Reader], bundle: Bundle, tables: LookupTables) -> np.ndarray:
    """The id of each text, by the reader of its column.

    A text that training saw is that value. Any other may still be a known value spelled otherwise, or a null.
    """
    keys = [reader.vocabulary for reader in readers]
    found = _ids(keys, bundle.owners, bundle.texts, tables)
    unknown = np.flatnonzero(found == UNSEEN)
    if len(unknown):
        found[unknown] = _second_look(readers, bundle.owners[unknown], bundle.texts.take(unknown), tables)
    return found


def _second_look(readers: Sequence[Reader], owners: np.ndarray, written: pa.Array, tables: LookupTables) -> np.ndarray:
    """For texts that are in no vocabulary as they were written."""
    keys = [reader.vocabulary for reader in readers]
    found = np.full(len(written), UNSEEN, np.int32)

    texts = _normalised(readers, owners, written)
    if not texts.equals(written):
        changed = np.flatnonzero(pc.not_equal(texts, written))
        found[changed] = _ids(keys, owners[changed], texts.take(changed), tables)

    is_unknown = found == UNSEEN
    may_be_known = is_unknown & ids.may_be_respelled(texts)
    for owner in set(owners[may_be_known].tolist()):
        own = np.flatnonzero(may_be_known & (owners == owner))
        respelled = ids.respelled(texts.take(own), tables[keys[owner]].column(0))
        found[own] = _ids(keys, owners[own], respelled, tables)

    found[is_unknown & values.is_missing(texts)] = MISSING
    return found


def _normalised(readers: Sequence[Reader], owners: np.ndarray, written: pa.Array) -> pa.Array:
    texts = ids.as_ids(written)
    folds_case = np.array([reader.folds_case for reader in readers])[owners]
    return pc.if_else(folds_case, pc.utf8_lower(texts), texts) if folds_case.any() else texts


def _ids(keys: Sequence[str], owners: np.ndarray, texts: pa.Array, tables: LookupTables) -> np.ndarray:
    return FIRST_ID + tables.find(keys, owners, texts)  # a row of -1 gives UNSEEN
