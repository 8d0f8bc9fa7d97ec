"""Cutting a formula into names, numbers, strings and operators."""

import math
import re

from leastwise.design.formula.mistakes import Mistake
from leastwise.errors import quoted

Token = tuple[str, str, int]  # its kind (for an operator, the operator), its text, its position

LENGTH = 1_000_000
FLAGS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}

# What a word processor puts in place of an operator or a quote.
_LOOK_ALIKES = dict(
    zip("−–—×÷“”\u2018’\u223c\uff5e≤≥≠", [*"---*/\"\"''~~", "<=", ">=", "!="], strict=True)
)
_LETTER = rf"[^\x00-\-/:-@\[-^`{{-\x9f\s{''.join(_LOOK_ALIKES)}]"  # also digits, _ and .
_TOKEN = re.compile(
    rf"""\s*+(?:
      (?P<number>(?>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?))(?!{_LETTER})
    | (?P<name>{_LETTER}+)
    | (?P<operator>\*\*|[<>=!]=|%in%|&&|\|\||[-+*/:^~()\[\],=<>!&|])
    | (?P<quoted>`(?:[^`\\]|\\.)*+`)
    | (?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    | (?P<other>.)
    | (?P<end>\Z))""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"""\\([\\`"'])""")
_SYNONYMS = {"**": "^", "&&": "&", "||": "|"}


def tokenize(text: str) -> list[Token]:
    """The tokens, closed by one of the kind "end"."""
    if len(text) > LENGTH:
        raise Mistake(f"A formula may have at most {LENGTH:,} characters.", LENGTH)
    tokens = []
    for found in _TOKEN.finditer(text):
        kind = str(found.lastgroup)
        word, position = found[kind], found.start(kind)
        if kind == "operator":
            kind = _SYNONYMS.get(word, word)
        elif kind == "name":
            kind = "." if word == "." else "flag" if word in FLAGS else kind
        elif kind in ("quoted", "text"):
            word = _ESCAPE.sub(r"\1", word[1:-1])
        elif kind == "number" and math.isinf(float(word)):
            raise Mistake("This number is too large.", position)
        elif kind == "other":
            raise Mistake(_stray(word), position)
        tokens.append((kind, word, position))
    return tokens


def _stray(character: str) -> str:
    if character in "`\"'":
        return f"This {character} is never closed."
    if character in _LOOK_ALIKES:
        return f"Write {_LOOK_ALIKES[character]} in place of {character}."
    return (
        f"{quoted(character)} has no meaning in a formula. "
        "If it is part of a column's name, put the name in `back-quotes`."
    )
