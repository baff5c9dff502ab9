"""From the words in a table's column to classes."""

import re
from collections import defaultdict

import numpy as np

from wadmm.checks import Array
from wadmm.errors import InputError
from wadmm.files.numerals import is_missing, is_numeral
from wadmm.files.options import ambiguous
from wadmm.files.raster import listed
from wadmm.files.sheets import folded

SPELLINGS = ("exact", "merge")
_AMOUNT = re.compile(r"^\W*\d|\d[.,]\d")
_WHOLE = re.compile(r"[-+]?(0|[1-9]\d{0,14})(\.0+)?")
_FEW = 20  # distinct words, up to which it is no sign of amounts that most rows have their own


def look_like_amounts(words: list[str], rows: int) -> bool:
    """Whether most words are prices, percentages or the like, rather than names such as C1."""
    with_digits = [word for word in words if any(map(str.isdigit, word))]
    if len(with_digits) > max(_FEW, rows / 2):
        return True
    return 2 * sum(bool(_AMOUNT.search(word)) for word in with_digits) > len(words)


def classes_of(name: str, words: list[str], codes: Array, spellings: str | None) -> Array:
    """Each row's class, from its index into ``words``. They are numbers if that changes no label.

    Words that differ only in case, spacing or a final full stop are refused, unless ``spellings`` says to
    keep them ``"exact"`` or to ``"merge"`` them into the commonest.
    """
    alike = defaultdict(list)
    for code in np.argsort(-np.bincount(codes, minlength=len(words)), kind="stable"):
        alike[_key(words[code])].append(words[code])
    if spellings != "exact" and (missing := next(filter(is_missing, words), None)):
        raise InputError(
            f"the column {name!r} holds {missing!r}, which could be a missing value or a class. Remove those "
            'rows for the first, or give labels="exact" for the second.'
        )
    if spellings is None and (doubtful := next((each for each in alike.values() if len(each) > 1), None)):
        readings = {'labels="exact"': "different classes", 'labels="merge"': "spellings of one"}
        raise ambiguous(f"in the column {name!r}, {listed(map(repr, doubtful))}", readings)
    if spellings == "merge":
        words = [alike[_key(word)][0] for word in words]
    if len({_key(word) for word in words}) == len(set(words)):
        if all(map(_WHOLE.fullmatch, words)):
            return np.array(words, float).astype(int)[codes]
        if all(re.fullmatch(r"-?[\d.]+", word) and is_numeral(word) and _key(word) == word for word in words):
            return np.array(words, float)[codes]
    return np.array(words)[codes]


def _key(word: str) -> str:
    """What the spellings of one label share. Case tells short codes apart, such as a and A."""
    if re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?", word):
        return repr(float(word)).removesuffix(".0")
    return folded(word) if len(word) > 2 else word
