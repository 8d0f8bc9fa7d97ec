"""From text such as "a = b, c = 0" to linear restrictions on the coefficients."""

import re
from collections.abc import Sequence
from typing import NoReturn, cast

import numpy as np

from leastwise.errors import InputError, quoted
from leastwise.kernels.arrays import Floats
from leastwise.wording import listed

_NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_INTERCEPTS = ("(intercept)", "(Intercept)", "Intercept")
_DEPTH = 50


def parse_restrictions(text: str, terms: Sequence[str]) -> tuple[Floats, Floats]:
    """R and r of R @ coefficients = r. Terms are written as the table shows them."""
    if not (isinstance(cast(object, text), str) and text.strip()):
        raise InputError('A hypothesis is text, such as "a = b, c = 0".')
    with np.errstate(all="ignore"):
        rows = np.array(_Parser(text, terms).restrictions())
    if not (np.isfinite(rows).all() and rows[:, :-1].any(axis=1).all()):
        raise InputError(f"Each part of {quoted(text)} must restrict some coefficient.")
    scaled = rows / np.abs(rows[:, :-1]).max(axis=1, keepdims=True)
    scaled /= np.where(scaled.any(axis=0), np.abs(scaled).max(axis=0), 1)
    if np.linalg.matrix_rank(scaled) > np.linalg.matrix_rank(scaled[:, :-1]):
        raise InputError(f"The parts of {quoted(text)} contradict each other.")
    return rows[:, :-1], -rows[:, -1]


class _Parser:
    """Each value is a multiple of each term, and then a constant."""

    def __init__(self, text: str, terms: Sequence[str]) -> None:
        self._rest, self._terms = text.strip(), terms
        self._places = {term: place for place, term in enumerate(terms)}
        if "intercept" in self._places:
            self._places = dict.fromkeys(_INTERCEPTS, self._places["intercept"]) | self._places
        # A name may hold any sign, so the longest that fits is taken.
        names = "|".join(map(re.escape, sorted(self._places, key=len, reverse=True))) or "(?!)"
        self._name = re.compile(rf"`({names})`|({names})(?![\w.])")

    def restrictions(self) -> list[Floats]:
        rows = []
        while self._rest:
            sides = [self._sum(0)]
            while self._takes("==") or self._takes("="):
                sides.append(self._sum(0))
            rows += [sides[0] - other for other in sides[1:]] or sides
            if self._rest and not (self._takes(",") or self._takes(";")):
                self._refuse()
        return rows

    def _takes(self, sign: str) -> bool:
        if found := self._rest.startswith(sign):
            self._rest = self._rest[len(sign) :].lstrip()
        return found

    def _sum(self, depth: int) -> Floats:
        total = self._product(depth)
        while (adds := self._takes("+")) or self._takes("-"):
            total = total + self._product(depth) * (1 if adds else -1)
        return total

    def _product(self, depth: int) -> Floats:
        value = self._operand(depth)
        while (multiplies := self._takes("*")) or self._takes("/"):
            other = self._operand(depth)
            value, other = (other, value) if multiplies and other[:-1].any() else (value, other)
            if other[:-1].any():
                raise InputError(
                    "A hypothesis must be linear: multiply and divide only by numbers."
                )
            value = value * other[-1] if multiplies else value / other[-1]
        return value

    def _operand(self, depth: int) -> Floats:
        value = np.zeros(len(self._terms) + 1)
        if (found := self._name.match(self._rest)) and not re.fullmatch(_NUMBER, found[0]):
            value[self._places[found[1] or found[2]]] = 1
        elif found := re.match(_NUMBER, self._rest):
            value[-1] = float(found[0])
        elif depth < _DEPTH and self._takes("-"):
            return -self._operand(depth + 1)
        elif depth < _DEPTH and self._takes("("):
            value = self._sum(depth + 1)
            return value if self._takes(")") else self._refuse()
        else:
            self._refuse()
        self._takes(found[0])
        return value

    def _refuse(self) -> NoReturn:
        place = f"at {quoted(self._rest)}" if self._rest else "at its end"
        raise InputError(
            f"The hypothesis cannot be read {place}. Write terms as the table shows them, as in "
            f'"a = b, c = 0". The model has {listed(self._terms or ["none"], 12)}.'
        )
