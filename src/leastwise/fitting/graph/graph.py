"""A prediction, and the reasons for which a row may have none."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from leastwise.fitting.graph.nodes import GAP, Input, Node, any_of, cases, walk
from leastwise.fitting.graph.ranges import bounded, spreading
from leastwise.fitting.tables.answers import Unknown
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
    notes: tuple[str, ...]
    """Where the inputs must be other than the columns that the model was fitted on."""

    @cached_property
    def answer(self) -> Node:
        """The prediction, or else a gap. It tests only the reasons that do not leave one anyway."""
        spread = set(walk([self.value], spreading))
        reasons = () if self.unknown == "average" else self.reasons
        blank = any_of(reason.condition for reason in reasons if reason.gap not in spread)
        return cases([(blank, GAP)], bounded(self.value, math.inf))
