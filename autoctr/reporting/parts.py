"""The network's optional parts, in words for someone who has not read the papers."""

from collections.abc import Iterable
from typing import NamedTuple


class Wording(NamedTuple):
    name: str
    meaning: str


WORDINGS = {
    "attention": Wording("self-attention", "Lets each field weigh all the others."),
    "bi_interaction": Wording(
        "Bi-Interaction", "Sums the products of all pairs of fields, as a factorisation machine."
    ),
    "cin": Wording("CIN", "Learns products of two, three or more fields."),
    "cross": Wording("cross layers", "Multiply the fields with learnt mixtures of them."),
    "fgcnn": Wording("FGCNN", "Generates new fields from neighbouring ones."),
    "fieldwise": Wording("field-wise networks", "Refine each field by itself, and mix the result in through a gate."),
    "fusion": Wording("a fusion network", "Joins the operations with further layers, in place of a weighted sum."),
    "inner_product": Wording("inner products", "Give the DNN one number for each pair of fields."),
    "lr": Wording("a linear term", "Adds one weight for each value, as a logistic regression does."),
    "target_attention": Wording("target attention", "Weighs the items of a list by their likeness to the one shown."),
}


def wording(part: str) -> Wording:
    return WORDINGS.get(part, Wording(part, "An operation of your own."))


def names(parts: Iterable[str], conjunction: str = "and") -> str:
    """Such as "CIN, cross layers and FGCNN"."""
    *others, last = (wording(part).name for part in parts)
    return f"{', '.join(others)} {conjunction} {last}" if others else last
