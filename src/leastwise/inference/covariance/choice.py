"""What `cov=` asks for."""

import re
from dataclasses import dataclass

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

    @classmethod
    def parse(cls, text: object) -> "Cov":
        """From "HC1", "cluster:firm,year", "HAC:4" or "HAC:4:firm". None is classical."""
        if text is None:
            return cls()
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

    def __str__(self) -> str:
        lags = [str(self.lags)] * (self.kind == "HAC")
        keys = ",".join(f"`{key}`" if "," in key else key for key in self.keys)
        return ":".join([self.kind, *lags, *filter(None, [keys])])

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
