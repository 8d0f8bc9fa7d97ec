"""Which spellings are one unit, and which units are exact multiples of each other."""

import functools
import re
import unicodedata
from collections.abc import Mapping
from fractions import Fraction

ONES = "1"  # the unit of a column in which 950 stands beside 1.2k
HOURS = "h"

_TIMES = {"s sec second 秒": 1, "h H hr hour 小时": 3600}
_MAGNITUDES = {
    ONES: 1, "k thousand 千": "1e3", "万 万元": "1e4", "lakh lac": "1e5", "M mn mio million": "1e6",
    "cr crore": "1e7", "亿 亿元": "1e8", "B bn billion": "1e9", "tn trillion": "1e12",
}  # fmt: skip
# Each unit's spellings, and its size by definition. A spelling such as m may be in several.
_FAMILIES: list[Mapping[str, object]] = [
    _MAGNITUDES,
    _TIMES | {"ms": "1e-3", "min minute 分钟": 60, "d day 天": 86_400, "w wk week": 604_800},
    _TIMES | {"m": 60},  # beside days an m could be a month, and beside min a metre
    {"mo month 个月": 1, "yr year": 12},
    {
        "mm": "1e-3", "cm 厘米": "1e-2", "m meter metre 米": 1, "km kilometer kilometre 公里": 1000,
        "in inch inches \" '' ″": "0.0254", "ft foot feet ' \u2032": "0.3048", "yd yard": "0.9144",
        "mi mile": "1609.344",
    },
    {
        "m2 sqm sqmeter sqmetre 平米 平方米": 1, "ha hectare": "1e4", "km2 sqkm": "1e6",
        "ft2 sqft sqfeet sft": "0.09290304", "sqyd sqyrd sqyard": "0.83612736",
        "acre": "4046.8564224",
    },
    {"ml cc ccm cm3": 1, "cl": 10, "l ltr liter litre": 1000, "m3": "1e6"},
    {
        "mg": "1e-3", "g gm gram 克": 1, "kg kilogram 公斤 千克": 1000, "tonne": "1e6",
        "oz ounce": "28.349523125", "lb": "453.59237",
    },
    {"kb": "1e3", "mb": "1e6", "gb": "1e9", "tb": "1e12"},
    {"kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40},
    {"hz": 1, "khz": "1e3", "mhz": "1e6", "ghz": "1e9"},
    {"mW": "1e-3", "W watt": 1, "kw": "1e3", "MW": "1e6", "gw": "1e9"},
    {"wh": 1, "kwh": "1e3", "MWh": "1e6", "gwh": "1e9"},
    {"km/h kmh kph kmph": 1, "mph": "1.609344", "m/s": "3.6"},
    {"kmpl km/l": 1},
]  # fmt: skip
_INCONVERTIBLE = "hp bhp ps rpm nm mpg mah mp kcal psi hpa bhk ° °c °f 岁 年 层"
# Letter case tells milli from mega, and bits from bytes.
_CASED = re.compile(r"[A-JM-Za-z]|[mM](?:Wh?|V|Pa|J)|[kKMGT]b|[kKMGT]B(?:ps|/s)")


@functools.lru_cache(maxsize=1 << 12)
def unit_key(unit: str) -> str:
    """What is left without spaces, full stops, a plural's s, and mostly letter case."""
    key = re.sub(r"[\s.,]", "", unicodedata.normalize("NFKC", unit))
    if _CASED.fullmatch(key):
        return key
    return key.casefold().removesuffix("s") if len(key) > 2 else key.casefold()


_SIZES = [
    {unit_key(unit): Fraction(str(size)) for units, size in sizes.items() for unit in units.split()}
    for sizes in _FAMILIES
]
_KNOWN = {*map(unit_key, _INCONVERTIBLE.split())}.union(*_SIZES)


def size_in(unit: str, other: str) -> float | None:
    """How many of the `other` make one `unit`, if that is certain."""
    a, b = unit_key(unit), unit_key(other)
    ratios = (float(sizes[a] / sizes[b]) for sizes in _SIZES if a in sizes and b in sizes)
    return 1.0 if a == b else next(ratios, None)


def is_known(unit: str) -> bool:
    return unit_key(unit) in _KNOWN


def is_magnitude(unit: str) -> bool:
    """Whether it only multiplies, as k and lakh do."""
    return size_in(unit, ONES) not in (None, 1)
