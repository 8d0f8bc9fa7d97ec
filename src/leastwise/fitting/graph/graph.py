"""A prediction, and the reasons for which a row may have none."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from leastwise.design.variables import Expression
from leastwise.fitting.graph.nodes import GAP, Input, Node, any_of, cases, walk
from leastwise.fitting.graph.ranges import bounded, spreading
from leastwise.fitting.tables.predicting.answers import Unknown
from leastwise.kernels.caching import cached_property


class Reason(NamedTuple):
    """In the words of `predict`."""

    text: str
    condition: Node
    gap: Node = 0.0  # a node that is a gap wherever the condition holds


@dataclass(frozen=True)
class Graph:
    """What `predict` gives for a row of a frame."""

    inputs: Mapping[str, Input]
    value: Node
    """In the target's units. It is no answer if it is not finite, nor where one of `reasons` holds,
    unless `unknown` is "average"."""
    reasons: tuple[Reason, ...]
    unknown: Unknown
    refusals: tuple[Reason, ...]
    """Gaps that are an error even under "blank", since the model was fitted so."""
    numbers: Mapping[str, Node]
    """The variables that are numbers, as `Rows.numbers` has them."""
    value_of: Callable[[Expression], Node]
    notes: tuple[str, ...]
    """Where the inputs must be other than the columns that the model was fitted on."""

    @cached_property
    def tests(self) -> list[Node]:
        """The conditions of the reasons that do not leave a gap in the value anyway."""
        spread = set(walk([self.value], spreading)) if self.unknown != "average" else ()
        return [reason.condition for reason in self.reasons if reason.gap not in spread]

    @cached_property
    def answer(self) -> Node:
        """The prediction, or else a gap."""
        blank = any_of(() if self.unknown == "average" else self.tests)
        return cases([(blank, GAP)], bounded(self.value, math.inf))
