"""Every sentence about a descent agrees with the numbers beside it, in a sweep of many states."""

import json
import re

import numpy as np
import pytest

from tests.reporting.reader import number

STEPS = [0, 1, 2, 7, 45, 400]
SWEEP = """([x, y, steps, seed]) => {
    const raw = new Simulator.Problem(x, y);
    const states = [];
    for (const problem of [raw, raw.standardised()]) {
        const { limit, ...presets } = problem.rates();
        for (const rate of Object.values(presets)) for (const decay of [false, true]) {
            const start = seed % 2 ? { slope: 0, intercept: 0 } : problem.flat;
            const runs = [false, true].map((stochastic) =>
                new Simulator.Descent(problem, { stochastic, rate, decay, start, seed }));
            for (const step of steps) states.push({
                runs: runs.map((run) => ({
                    ...Commentary.descent(run.run(step - run.steps)),
                    cost: readable(problem.settledCost(run.line)),
                    recent: run.path.slice(-21).map(({ cost }) => cost),
                })),
                ...Commentary.race(...runs),
                canBeRescued: decay && rate > limit,
                isRaw: problem === raw,
            });
        }
    }
    return JSON.stringify(states);
}"""


def rows(kind):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 80))
    return {
        "far target": (6 + x, 12 + 0.3 * x + 0.2 * noise),
        "useless feature": (x, 1e5 + 3e4 * noise),
        "skewed feature": (np.exp(3 * x), np.exp(3 * x) + 50 * noise),
        "timestamps": (1.7e12 + 1e6 * x, 1e-9 * (x + noise)),
        "exact line": (x / 100, 3 + 2 * x),
        "constant target": (x, np.full(80, 0.1)),
    }[kind]


def check_standing(standing, cost, mean, least):
    if "orse than guessing the mean" in standing:
        assert cost > mean
        if times := re.search(r"(\S+) times", standing):
            assert number(times[1]) == pytest.approx(cost / mean, rel=0.06)
    elif standing.startswith("No better"):
        assert least < cost == mean
    elif standing.startswith(("Better", "Near")):
        assert least < cost < mean
        assert standing.startswith("Better") or cost <= 1.06 * least + mean / 1e4
    else:
        assert standing.startswith(("At the best line", "The best line’s cost"))
        assert cost == least


def check_motion(motion, recent, is_raw):
    falls = np.diff(recent) < 0
    if "downhill" in motion or "row lowered" in motion:
        assert falls[-1]
    if counts := re.search(r"fell in (\d+) of the last (\d+)", motion):
        assert [*map(int, counts.groups())] == [falls.sum(), len(falls)]
    if "Creeping" in motion:
        assert recent[-1] == pytest.approx(recent[-2], rel=0.1)
    assert is_raw or "Standardising" not in motion


def check_descents(page, x, y, seed):
    for state in json.loads(page.evaluate(SWEEP, [x.tolist(), y.tolist(), STEPS, seed])):
        mean, least = map(number, re.findall(r" (\d\S*)[,.](?: |$)", state["yardsticks"]))
        assert mean == pytest.approx(y.var() / 2, rel=6e-3, abs=1e-30)
        ahead = []
        for name, run in zip(["batch", "stochastic"], state["runs"], strict=True):
            if run["standing"] == "Diverged.":
                assert run["recent"][-1] > 1e5 * mean
                continue
            check_standing(run["standing"], number(run["cost"]), mean, least)
            check_motion(run["motion"], run["recent"], state["isRaw"])
            ahead += [name] * (number(run["cost"]) < mean)
        named = re.findall(r"(\w+) descent", state["lead"])
        assert named == ahead or (not named and len(ahead) == 2)
        batch = state["runs"][0]
        is_rescued = state["canBeRescued"] and len(batch["recent"]) > 2
        assert ("rescued" in batch["motion"]) == is_rescued


@pytest.mark.parametrize(
    "kind",
    [
        "far target",
        "useless feature",
        "skewed feature",
        "timestamps",
        "exact line",
        "constant target",
    ],
)
def test_each_sentence_is_true(page, kind):
    for seed in [1, 2]:
        check_descents(page, *rows(kind), seed)
