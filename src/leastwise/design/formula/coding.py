"""Choosing which categories of each term drop their base level, so that no column is redundant.

The method is patsy's ("Coding categorical data" in its manual). With every level, a:b spans four
pieces: 1, a, b and a:b, each without base levels. A term adds the pieces that no earlier term
with the same numbers has. Two pieces that differ only by b then merge into one with all of b.
"""

from collections.abc import Iterable

from leastwise.design import limits
from leastwise.design.variables import Block, Powers
from leastwise.errors import InputError

_Piece = frozenset[str]


def code_blocks(
    terms: Iterable[tuple[Powers, tuple[str, ...]]], intercept: bool
) -> tuple[Block, ...]:
    """Blocks of full rank that span the terms, in order. What is already spanned adds none."""
    spanned: dict[Powers, set[_Piece]] = {(): {frozenset()}} if intercept else {}
    blocks, allowed = [], limits.TERMS
    for powers, categories in terms:
        pieces = _new_pieces(categories, spanned.setdefault(tuple(sorted(powers)), set()), allowed)
        allowed -= len(pieces)
        if categories:
            blocks += _merged(pieces, powers, tuple(dict.fromkeys(categories)))
        elif pieces:
            blocks.append(Block(powers))
    return tuple(blocks)


def _new_pieces(categories: tuple[str, ...], spanned: set[_Piece], allowed: int) -> list[_Piece]:
    """Adds to `spanned`, which always holds every subset of its members."""
    pieces, pending = [], [frozenset(categories)]
    while pending:
        piece = pending.pop()
        if piece not in spanned:
            spanned.add(piece)
            pieces.append(piece)
            pending += [piece - {name} for name in piece]
            if len(pieces) > allowed or 1 << len(piece) > limits.TERMS:
                raise InputError(
                    f"The model would have more than {limits.TERMS:,} terms, which is the limit."
                )
    return pieces


def _merged(pieces: list[_Piece], powers: Powers, categories: tuple[str, ...]) -> list[Block]:
    whole: dict[_Piece, _Piece] = dict.fromkeys(pieces, frozenset())  # those with every level
    for name in reversed(categories):
        for piece in [piece for piece in whole if name in piece]:
            if whole.get(without := piece - {name}) == whole[piece]:
                del whole[without]
                whole[piece] |= {name}
    return [
        Block(powers, tuple([(name, name not in whole[p]) for name in categories if name in p]))
        for p in sorted(whole, key=lambda p: (len(p), [name not in p for name in categories]))
    ]
