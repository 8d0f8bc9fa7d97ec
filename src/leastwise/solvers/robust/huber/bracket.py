"""Closing in on the zero of a rising function of one number."""

from dataclasses import dataclass

MOST_TRIALS = 50


@dataclass
class Bracket:
    """The function is `below` zero at `low`, and `above` it at `high`. Each guess is by false
    position, in the Illinois form (Dowell and Jarratt 1971), which keeps both ends moving."""

    low: float
    below: float
    high: float
    above: float
    _was_above: bool | None = None

    @property
    def guess(self) -> float:
        return self.low + (self.high - self.low) * (self.below / (self.below - self.above))

    def narrow(self, place: float, value: float) -> None:
        is_above = value > 0
        shrink = 0.5 if is_above == self._was_above else 1.0
        if is_above:
            self.high, self.above, self.below = place, value, self.below * shrink
        else:
            self.low, self.below, self.above = place, value, self.above * shrink
        self._was_above = is_above
