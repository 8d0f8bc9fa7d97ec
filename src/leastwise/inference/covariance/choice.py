"""What `cov=` asks for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from leastwise.errors import InputError, quoted
from leastwise.wording import counted, listed, option

CLASSICAL = "nonrobust"
SANDWICH = "HC1"  # the default for a robust loss, which has no classical errors
_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}
_FORMS = re.compile(
    r"(?P<plain>nonrobust|classical|HC[0-3])|(?P<kind>cluster|HAC *: *(?P<lags>[0-9]{1,6}))"
    r" *(:(?P<keys>.*))?",
    re.IGNORECASE | re.DOTALL,
)
_COMMA = re.compile(r",(?![^`]*`(?:[^`]*`[^`]*`)*[^`]*$)")  # outside back-quotes


@dataclass(frozen=True)
class Cov:
    kind: str = CLASSICAL  # or HC0 to HC3, cluster or HAC
    keys: tuple[str, ...] = ()  # the columns to cluster by, or those of a panel's units
    lags: int = 0
    # The rest is known only beside the rows, and is not part of the text.
    ways: tuple[tuple[str, ...], ...] = field(default=(), compare=False)  # each key's columns
    is_timed: bool = field(default=False, compare=False)  # whether the rows have an order's times

    @classmethod
    def parse(cls, text: object) -> "Cov":
        """From "HC1", "cluster:a,b", "cluster:a:b", "HAC:4" or "HAC:4:a". None is classical."""
        if text is None:
            return cls()
        if isinstance(text, str) and text in _PLAIN:
            return _PLAIN[text]
        found = _FORMS.fullmatch(text.strip()) if isinstance(text, str) else None
        typed = _COMMA.split(found["keys"]) if found and found["keys"] else []
        keys = [key.strip().strip("`") for key in typed]
        if found is None or not all(keys):
            raise InputError(
                f"{option('cov')} takes nonrobust, HC0 to HC3, cluster:COLUMN, "
                f"cluster:COLUMN,COLUMN or HAC:LAGS, not {quoted(text)}."
            )
        if plain := found["plain"]:
            return cls(plain.upper() if plain[-1].isdigit() else CLASSICAL)
        if not found["lags"] and len(keys) > 2:
            raise InputError(f"Errors are clustered one or two ways, and not by {listed(keys)}.")
        kind = "HAC" if found["lags"] else "cluster"
        return cls(kind, tuple(dict.fromkeys(keys)), int(found["lags"] or 0))

    def by(self, keys: Iterable[tuple[str, ...]]) -> "Cov":
        """With each key as the table's columns, whose ids together make a cluster or a unit."""
        distinct: dict[frozenset[str], tuple[str, ...]] = {}
        for key in keys:
            distinct.setdefault(frozenset(key), tuple(dict.fromkeys(key)))
        ways = tuple(distinct.values())
        return replace(self, keys=tuple(map(":".join, ways)), ways=ways)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for way in self.ways for name in way))

    def __str__(self) -> str:
        text = f"HAC:{self.lags}" if self.kind == "HAC" else self.kind
        keys = [f"`{key}`" if "," in key else key for key in self.keys]
        return f"{text}:{','.join(keys)}" if keys else text

    @property
    def is_classical(self) -> bool:
        return self.kind == CLASSICAL

    @property
    def leverage_power(self) -> int:
        """A squared residual is divided by this power of 1 − h (MacKinnon and White 1985)."""
        return _LEVERAGE_POWERS.get(self.kind, 0)

    def title(self, clusters: tuple[int, ...] = ()) -> str:
        """It follows "Errors are"."""
        if self.kind == "cluster":
            counts = [f" ({counted(count, 'cluster')})" for count in clusters] or ["", ""]
            return "clustered by " + " and by ".join(map(str.__add__, self.keys, counts))
        if self.kind == "HAC":
            within = f", within each {listed(self.keys)}" if self.keys else ""
            return f"Newey–West's, with {counted(self.lags, 'lag')}{within}"
        return "classical" if self.is_classical else f"robust to unequal variance ({self.kind})"


_PLAIN = {kind: Cov(kind) for kind in (CLASSICAL, "HC0", "HC1", "HC2", "HC3")}
