"""Formulas: arithmetic in the coordinates, read without running any of the user's code."""

import ast
import math
import re
import sys
import threading
import unicodedata
from collections.abc import Callable, Collection
from difflib import get_close_matches
from functools import reduce
from typing import Any, cast

import numpy as np

from wadmm.checks import Array
from wadmm.dynamics.coefficients import compact
from wadmm.errors import InputError

MOST_CHARACTERS, MOST_DEPTH = 10_000, 100

_CONSTANTS = {"pi": np.pi, "π": np.pi, "e": np.e, "inf": np.inf}
_UNARY = (
    "abs sign floor ceil sqrt exp expm1 log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh"
)
_FUNCTIONS: dict[str, tuple[Callable[..., Any], int]] = {
    **{name: (getattr(np, name), 1) for name in _UNARY.split()},
    **{"ln": (np.log, 1), "min": (np.minimum, 2), "max": (np.maximum, 2), "where": (np.where, 3)},
    **{"hypot": (np.hypot, 2), "arctan2": (np.arctan2, 2)},
}


def _power(base: Any, exponent: Any) -> Any:
    """Small whole powers are products: the C library's are fifty times slower for a negative base."""
    return (
        math.prod([base] * int(exponent))
        if np.ndim(exponent) == 0 and exponent in (3, 4, 5, 6)
        else np.power(base, exponent)
    )


_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide},
    **{ast.Pow: _power, ast.Mod: np.mod, ast.USub: np.negative, ast.UAdd: np.positive},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal},
    **{ast.And: np.logical_and, ast.Or: np.logical_or, ast.Not: np.logical_not},
}
_TYPOGRAPHY = str.maketrans(
    {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "²": "**2", "³": "**3", "\n": " "}
)
_PARSING = threading.Lock()

Tree = Any
"""A number, a variable's name, a tuple of a function and its arguments' trees, or a list: a first tree, and
then pairs of an operator and its right operand, to be applied from left to right."""


class Formula:
    """A function of the coordinates x, y, z, or x1, x2 and so on; r is their length.

    ``extra`` names any variables that come before the coordinates in a call. After them come ``inputs``
    controls: u1, u2, or just u.
    """

    def __init__(self, text: str, dimension: int, extra: tuple[str, ...] = (), inputs: int = 0) -> None:
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"the formula has {len(text):,} characters, and the limit is {MOST_CHARACTERS:,}"
            )
        self._extra, self._dimension = extra, dimension
        self._inputs = [f"u{number + 1}" for number in range(min(inputs, 99))]
        self.uses: set[str] = set()
        plain = unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY)).strip().lower()
        self._text = plain
        try:
            self._tree = self._read(_parsed(plain), depth=0)
        except (RecursionError, MemoryError):
            raise InputError(f"the formula is nested more than {MOST_DEPTH} deep") from None
        except (SyntaxError, OverflowError, ValueError) as error:
            if isinstance(error, InputError):
                raise
            hint = " (write 2*x for 2x)" if re.search(r"\b\d+[a-df-z(]", plain) else ""
            raise InputError(
                f"{text[:80]!r} is not a formula: {getattr(error, 'msg', error)}{hint}"
            ) from None

    def __call__(self, *arguments: Any) -> Array:
        first, last = len(self._extra), len(arguments) - len(self._inputs)
        arrays = [compact(np.asarray(each)) for each in arguments[first:]]  # a term in x alone is then cheap
        extra, coords, controls = arguments[:first], arrays[: last - first], arrays[last - first :]
        values = dict(zip(self._extra, extra, strict=True)) | dict(zip("xyz", coords, strict=False))
        values |= {f"x{axis}": x for axis, x in enumerate(coords, 1)}
        values |= dict(zip(self._inputs, controls, strict=True)) | dict(zip("u", controls, strict=False))
        if "r" in self.uses:
            values["r"] = np.sqrt(sum(x**2 for x in coords))

        def value(tree: Tree) -> Any:
            if isinstance(tree, list):
                return reduce(lambda left, link: link[0](left, value(link[1])), tree[1:], value(tree[0]))
            if isinstance(tree, tuple):
                return np.asarray(tree[0](*map(value, tree[1:])), np.float64)
            return values[tree] if isinstance(tree, str) else np.float64(tree)

        return np.broadcast_to(value(self._tree), np.broadcast_shapes(*map(np.shape, arguments[first:])))

    def _read(self, node: ast.expr, depth: int) -> Tree:
        if depth > MOST_DEPTH:
            raise InputError(f"the formula is nested more than {MOST_DEPTH} deep")

        def read(child: ast.expr) -> Tree:
            return self._read(child, depth + 1)

        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name):
                variables = [*self._extra, *"xyz"[: self._dimension], "r", *self._inputs]
                variables += ["u"] * (len(self._inputs) == 1)
                variables += [f"x{axis + 1}" for axis in range(min(self._dimension, 99))]
                self.uses.add(known("name", name, [*variables, *_CONSTANTS]))
                return _CONSTANTS.get(name, name)
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)], read(operand)
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                links, first = [], cast("ast.expr", node)
                while isinstance(first, ast.BinOp) and type(first.op) in _OPERATORS:
                    links.append((_OPERATORS[type(first.op)], read(first.right)))
                    first = first.left
                return [read(first), *links[::-1]]
            case ast.BoolOp(op, operands):
                return _chain(_OPERATORS[type(op)], [read(operand) for operand in operands])
            case ast.Compare(left, ops, others) if len(ops) <= 2 and all(
                type(op) in _OPERATORS for op in ops
            ):
                sides = [read(side) for side in (left, *others)]
                if len(ops) == 2 and any(isinstance(part, ast.Compare) for part in ast.walk(others[0])):
                    raise InputError("the middle of a chain of comparisons cannot hold another")
                return _chain(
                    np.logical_and, [(_OPERATORS[type(op)], *sides[k : k + 2]) for k, op in enumerate(ops)]
                )
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                function, count = _FUNCTIONS[known("function", name, _FUNCTIONS)]
                if len(arguments) != count:
                    raise InputError(f"{name} takes {count} argument(s), not {len(arguments)}")
                return function, *map(read, arguments)
        source = ast.get_source_segment(self._text, node) or ""
        raise InputError(
            f"{source[:80]!r} is not allowed: a formula holds only arithmetic, comparisons, and/or/not, "
            "and functions such as exp(x)"
        )


def _parsed(text: str) -> ast.expr:
    """Python's parser recurses once for each term of a flat sum."""
    with _PARSING:
        sys.setrecursionlimit((usual := sys.getrecursionlimit()) + MOST_CHARACTERS // 2)
        try:
            return ast.parse(text, mode="eval").body
        finally:
            sys.setrecursionlimit(usual)


def _chain(function: Callable[..., Any], trees: list[Tree]) -> Tree:
    if len(trees) == 1:
        return trees[0]
    return function, _chain(function, trees[: len(trees) // 2]), _chain(function, trees[len(trees) // 2 :])


def known(what: str, word: str, options: Collection[str]) -> str:
    """The word, if it is one of the options. Otherwise the error suggests the nearest."""
    if word not in options:
        near = get_close_matches(word[:100], options, 1)
        advice = f"Did you mean {near[0]!r}?" if near else f"It must be one of {', '.join(options)}."
        raise InputError(f"unknown {what} {word[:100]!r}. {advice}")
    return word
