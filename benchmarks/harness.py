"""Time rivals in turn on one task, check that their answers agree, and print the ratios."""

import gc
import math
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

_SECONDS_EACH = 0.24
_ROUNDS = 3
_SETTLE_SECONDS = 0.12  # a library's idle threads spin for a while, and would slow the next one


@dataclass
class Case:
    """One row of a table. Each callable does the whole task and returns its answer."""

    name: str
    ours: Callable[[], Any]
    peers: Mapping[str, Callable[[], Any]]
    tolerance: float | None = 1e-6
    """The allowed difference, relative to the largest value. None if answers differ by design."""


Table = Callable[[], Iterator[Case]]


def run_table(title: str, table: Table, only: str = "") -> bool:
    """Print a Markdown table. Returns whether every peer agreed with us."""
    print(f"\n### {title}\n\n| Case | leastwise | Peers: time (ratio) |\n|---|---|---|")
    ratios, agreed = defaultdict(list), True
    for case in table():
        if only not in case.name:
            continue
        rivals = {"leastwise": case.ours, **case.peers}
        seconds, answers = _race(rivals)
        ours, cells = seconds.pop("leastwise"), []
        for peer, theirs in seconds.items():
            ratios[peer].append(theirs / ours)
            gap = 0.0 if case.tolerance is None else _gap(answers["leastwise"], answers[peer])
            same = gap <= (case.tolerance or 0.0)
            agreed &= same
            remark = "" if same else f" DIFFERS by {gap:.0e}"
            cells.append(f"{peer} {_duration(theirs)} ({theirs / ours:.2f}×){remark}")
        print(f"| {case.name} | {_duration(ours)} | {'; '.join(cells)} |", flush=True)
        del case, rivals  # free this case's data before the next is made
    means = [f"{peer} {math.prod(r) ** (1 / len(r)):.2f}×" for peer, r in ratios.items() if r[1:]]
    if means:
        print(f"| Geometric mean | | {'; '.join(means)} |")
    return agreed


def _race(rivals: Mapping[str, Callable[[], Any]]) -> tuple[dict[str, float], dict[str, Any]]:
    """Each rival's best time, over rounds in which they take turns. The first call warms up."""
    best, answers = dict.fromkeys(rivals, math.inf), {}
    with warnings.catch_warnings(action="ignore"):
        for turn in range(_ROUNDS):
            for name, call in rivals.items():
                if turn == _ROUNDS - 1 and best[name] > 1:
                    continue  # two runs of a slow task are enough
                gc.collect()
                time.sleep(_SETTLE_SECONDS)
                deadline = time.perf_counter() + _SECONDS_EACH / _ROUNDS
                while (start := time.perf_counter()) < deadline:
                    answers[name] = call()
                    best[name] = min(best[name], time.perf_counter() - start)
    return best, answers


def _gap(ours: Any, theirs: Any) -> float:
    ours, theirs = (np.ravel(np.asarray(answer, dtype=float)) for answer in (ours, theirs))
    return float(np.abs(ours - theirs).max() / (np.abs(ours).max() or 1))


def _duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{seconds * scale:.3g} {unit}"


def regression(n: int, p: int, *, noise: float = 1.0, correlation: float = 0.0) -> tuple[Any, Any]:
    """Seeded normal columns with this correlation between each pair, and a linear target."""
    rng = np.random.default_rng(n + p)
    X = rng.standard_normal((n, p))
    if correlation:
        X *= math.sqrt(1 - correlation)
        X += math.sqrt(correlation) * rng.standard_normal((n, 1))
    return X, X @ rng.standard_normal(p) + 3 + noise * rng.standard_normal(n)
