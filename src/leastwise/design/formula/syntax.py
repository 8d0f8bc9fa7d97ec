"""From a formula's text to its tree, by precedence climbing over R's grammar."""

import difflib
import functools
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple, NoReturn

from leastwise.design.formula.functions import COMPARISONS, DEPTH, LOGICAL, PARAMETERS, PRECEDENCE
from leastwise.design.formula.mistakes import Mistake
from leastwise.design.formula.tokens import FLAGS, Token, tokenize
from leastwise.errors import quoted
from leastwise.wording import listed

REMEMBERED = 16  # formulas, since a simulation or a bootstrap fits the same few many times
_OPERANDS = {name for function in ("hinge", "clip", "fill") for name in PARAMETERS[function]}
_NESTING = 2 * DEPTH + 8  # room for the deepest expression, with parentheses at every level
_INFIX = {name: level for name, level in PRECEDENCE.items() if name not in ("!", "negative")}
_ELSEWHERE = {"ln": "log", "ns": "cr", "s": "cr", "cs": "cr", "relevel": "C", "day": "weekday"}
_LATER_PARTS = (
    "After | come effects, and then instruments, as in y ~ x | firm + year | price ~ tax."
)


class Node(NamedTuple):
    """A piece of a formula.

    A "chain" is `parts` with `operators` of one precedence between them. It is flat, so that a
    long sum is not a deep tree. A "call" has the function as `text`, and a "keyword" is one of
    its arguments given by name.
    """

    kind: str
    text: str
    position: int
    parts: tuple["Node", ...] = ()
    operators: tuple[Token, ...] = ()
    depth: int = 0


@dataclass(frozen=True)
class Formula:
    """A formula that is well formed, though its columns may not exist."""

    text: str
    left: Node
    right: Node
    names: tuple[str, ...]  # of the columns, as typed and each once, the left side's first
    has_dot: bool
    effects: tuple[tuple[str, ...], ...] = ()  # to absorb. Their columns are not among the names.
    endogenous: Node | None = None
    instruments: Node | None = None
    ends: tuple[int, ...] = ()  # where the terms end in the text, and where the effects do

    @property
    def later_names(self) -> list[str]:
        """The columns after the first |, which the dot does not stand for."""

        def within(node: Node) -> list[str]:
            return [node.text] * (node.kind == "name") + [n for p in node.parts for n in within(p)]

        nodes = filter(None, [self.endogenous, self.instruments])
        return [*chain(*self.effects), *chain(*map(within, nodes))]


@functools.lru_cache(maxsize=REMEMBERED)
def parse(text: str) -> Formula:
    """Read a formula. An InputError points at what is wrong with it."""
    try:
        parser = _Parser(tokenize(text))
        left, right = parser.sides()
        later = parser.later_parts()
    except Mistake as mistake:
        raise mistake.within(text) from None
    return Formula(text, left, right, tuple(dict.fromkeys(parser.names)), parser.has_dot, **later)


def _branch(
    kind: str, text: str, position: int, parts: list[Node], operators: tuple[Token, ...] = ()
) -> Node:
    depth = 1 + max([part.depth for part in parts], default=0)
    if depth > _NESTING:
        raise Mistake("The formula is nested too deeply.", position)
    return Node(kind, text, position, tuple(parts), operators, depth)


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._ahead = tokens[::-1]
        self.names: list[str] = []
        self.has_dot = False

    def sides(self) -> tuple[Node, Node]:
        form = "A formula has the target, then ~, then the terms, as in price ~ area + town."
        if self._ahead[-1][0] == "~" or not any(token[0] == "~" for token in self._ahead):
            raise Mistake(form, self._ahead[-1][2])
        left = self._expression(0, 0)
        if not self._takes("~"):
            self._unexpected()
        right = self._expression(PRECEDENCE["+"], 0)
        return left, right

    def later_parts(self) -> dict[str, Any]:
        """As in fixest: `| effects`, and then `| endogenous ~ instruments`."""
        parts: dict[str, Any] = {"ends": (self._ahead[-1][2],) * 2}
        while "instruments" not in parts and self._takes("|"):
            known, had_dot, self.has_dot = len(self.names), self.has_dot, False
            node = self._expression(PRECEDENCE["+"], 0)
            if self._takes("~"):
                parts |= {"endogenous": node, "instruments": self._expression(PRECEDENCE["+"], 0)}
            elif "effects" in parts:
                raise Mistake(_LATER_PARTS, node.position)
            else:
                del self.names[known:]
                parts["effects"] = _effects(node)
                parts["ends"] = parts["ends"][0], self._ahead[-1][2]
            if self.has_dot:
                raise Mistake("The dot can only stand before the first |.", node.position)
            self.has_dot = had_dot
        kind, word, position = self._ahead[-1]
        if kind == "|":
            raise Mistake(_LATER_PARTS, position)
        if kind in LOGICAL:
            raise Mistake(f"Put {word} and both its sides inside I().", position)
        if kind != "end":
            self._unexpected()
        return parts

    def _takes(self, kind: str) -> bool:
        return self._ahead[-1][0] == kind and bool(self._ahead.pop())

    def _expression(self, lowest: int, nesting: int) -> Node:
        """The longest run whose operators bind at least as tightly as `lowest`."""
        ahead = self._ahead
        node = self._operand(nesting + 1)
        while (level := _INFIX.get(ahead[-1][0], -1)) >= lowest:
            parts, operators = [node], []
            while _INFIX.get(ahead[-1][0]) == level:
                operators.append(ahead.pop())
                groups_right = operators[-1][0] == "^"
                parts.append(self._expression(level + (not groups_right), nesting + 1))
            if len(operators) > 1 and operators[0][0] in COMPARISONS:
                raise Mistake("Join two comparisons with &, as in 1 < x & x < 5.", operators[1][2])
            node = _branch("chain", operators[0][0], node.position, parts, tuple(operators))
        return node

    def _operand(self, nesting: int) -> Node:
        token = kind, word, position = self._ahead.pop()
        if nesting > _NESTING:
            raise Mistake("The formula is nested too deeply.", position)
        if kind == "name" and self._ahead[-1][0] == "(":
            return self._call(word, position, nesting)
        if kind in ("name", "quoted"):
            self.names.append(word)
            return Node("name", word, position)
        if kind in ("number", "text", "flag", "."):
            self.has_dot |= kind == "."
            return Node(kind, FLAGS[word] if kind == "flag" else word, position)
        if kind == "(":
            node = self._expression(0, nesting)
            self._close(token, ")")
            return node
        if kind == "[":
            return _branch("list", "", position, self._arguments(token, "]", nesting))
        if kind in ("+", "-", "!"):
            operator = "!" if kind == "!" else "negative"
            node = self._expression(PRECEDENCE[operator], nesting)
            return node if kind == "+" else _branch(operator, word, position, [node])
        place = "at the end of the formula" if kind == "end" else f"before {word}"
        raise Mistake(f"A column or a number is missing {place}.", position)

    def _call(self, word: str, position: int, nesting: int) -> Node:
        function = word.removeprefix("np.").removeprefix("numpy.")
        if function != "c" and function not in PARAMETERS:
            raise Mistake(_unknown_function(function), position)
        arguments = self._arguments(self._ahead.pop(), ")", nesting)
        node = _branch("list" if function == "c" else "call", function, position, arguments)
        if self._ahead[-1][0] == "[":
            opening = self._ahead.pop()
            node = _branch("index", "", position, [node, self._expression(0, nesting)])
            self._close(opening, "]")
        return node

    def _arguments(self, opening: Token, closing: str, nesting: int) -> list[Node]:
        arguments = []
        while self._ahead[-1][0] not in (closing, "end"):
            kind, word, position = self._ahead[-1]
            if kind == "name" and self._ahead[-2][0] == "=":
                del self._ahead[-2:]
                known = len(self.names)
                value = self._expression(0, nesting)
                if word not in _OPERANDS:  # the rest are settings, and never columns
                    del self.names[known:]
                arguments.append(_branch("keyword", word, position, [value]))
            else:
                arguments.append(self._expression(0, nesting))
            if not self._takes(","):
                break
        self._close(opening, closing)
        return arguments

    def _close(self, opening: Token, closing: str) -> None:
        if self._ahead[-1][0] == "end":
            raise Mistake(f"This {opening[1]} is never closed.", opening[2])
        if not self._takes(closing):
            self._unexpected()

    def _unexpected(self) -> NoReturn:
        kind, word, position = self._ahead[-1]
        messages = {
            "~": "A formula has one ~, between the target and the terms. " + _LATER_PARTS,
            "=": "Write == to compare.",
            ",": "Terms are joined by +, and not by commas.",
            **dict.fromkeys(")]", f"This {word} closes nothing."),
        }
        missing = "An operator is missing here. Put a name with spaces or signs in `back-quotes`."
        raise Mistake(messages.get(kind, missing), position)


def _effects(node: Node) -> tuple[tuple[str, ...], ...]:
    """Columns, and their combinations: `firm:year`, or `firm^year` as fixest writes it."""

    def operands(node: Node, *operators: str) -> list[Node]:
        if node.kind == "chain" and all(token[0] in operators for token in node.operators):
            return [each for part in node.parts for each in operands(part, *operators)]
        return [node]

    def name(node: Node) -> str:
        is_wrapped = node.kind == "call" and node.text in ("C", "factor") and len(node.parts) == 1
        if (node := node.parts[0] if is_wrapped else node).kind != "name":
            raise Mistake(
                "An effect to absorb is a column, or several joined as in firm:year. "
                "For a logical 'or', write I(a | b).",
                node.position,
            )
        return node.text

    if node.kind == "number" and node.text == "0":
        return ()
    return tuple(tuple(map(name, operands(each, ":", "^"))) for each in operands(node, "+"))


def _unknown_function(function: str) -> str:
    known = {**{name.lower(): name for name in PARAMETERS}, **_ELSEWHERE}
    if close := difflib.get_close_matches(function.lower(), known, n=1, cutoff=0.65):
        hint = f"Did you mean {known[close[0]]}()?"
    else:
        hint = f"The functions are {listed([*PARAMETERS], len(PARAMETERS))}."
    return f"There is no function {quoted(function)}. {hint}"
