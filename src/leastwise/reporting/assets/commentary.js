// What "Fit it by hand" and "Watch it learn" say of a line. It knows nothing of the page.
"use strict";

const Commentary = (() => {
  const RECENT_STEPS = 20;

  /**
   * Where a line stands between guessing the mean and the best line. It is judged on the digits
   * that the reader sees, which are those of `factor` times the cost.
   */
  function standing(problem, line, measure, factor = 1) {
    const { leastCost: least, meanCost: mean } = problem;
    const cost = problem.settledCost(line);
    const reads = (other) => readable(factor * cost) === readable(factor * other);
    const ahead = cost < mean && !reads(mean);
    const is = (kind, text) => ({ kind, text, ahead });
    if (cost === least) return is("best", "At the best line.");
    if (reads(least)) return is("tied", `The best line’s ${measure}, to the digits shown.`);
    if (reads(mean)) return is("mean", "No better than guessing the mean.");
    if (!ahead) {
      if (cost < 1.1 * mean) return is("worse", "A little worse than guessing the mean.");
      const times = Number.isFinite(cost / mean) ? `: ${readable(cost / mean, 2)} times its ${measure}` : "";
      return is("worse", `Worse than guessing the mean${times}.`);
    }
    // Near is nearly all the way from the mean, and close to the least too, unless that is next to 0.
    const gain = mean - least;
    const isNear = cost - least <= Math.min(gain, Math.max(least, gain / 1000)) / 20;
    return isNear ? is("near", "Near the best line.") : is("better", "Better than guessing the mean.");
  }

  /** The verdict on a line fitted by hand, and a word on its MAE. `before` is the line that it replaced. */
  function byHand(problem, line, before = line) {
    const { kind, text } = standing(problem, line, "MSE", 2);
    const isWeak = problem.leastCost > 0.99 * problem.meanCost;
    const goal = kind === "best"
      ? `No other has a smaller MSE.${isWeak ? " Yet this feature alone hardly improves on guessing the mean." : ""}`
      : `The least possible MSE is ${readable(2 * problem.leastCost)}.`;

    const [own, best] = [kind === "best" ? before : line, problem.best].map((one) => problem.scores(one).mae);
    const [ownText, bestText] = [readable(own), readable(best)];
    let mae = "MAE counts each miss by its length and MSE by its square, so the line with the least MAE is seldom the best line.";
    if (own < best && ownText !== bestText) {
      mae = kind === "best"
        ? `The MAE rose from ${ownText}. The best line lets the misses grow on average, to shrink the long ones whose squares count most.`
        : `Your MAE beats the best line’s ${bestText}, but the goal is the MSE, in which the long misses count most.`;
    }
    return { standing: text, goal, mae };
  }

  const dot = (a, b) => a.slope * b.slope + a.intercept * b.intercept;

  /** Whether the cost that is left lies along a direction in which the ground hardly curves. */
  function isInValley({ problem, line }) {
    const { across, along } = problem.curvature();
    const gradient = problem.gradient(line);
    return across > 100 * along && dot(gradient, gradient) < (across / 5) * (line.cost - problem.leastCost);
  }

  const VALLEY = "In a long, flat valley. Standardising makes it a bowl.";
  const CREEPING = "Creeping: the steps are tiny.";

  function batchMotion(run, kind, { good, limit }) {
    const { problem, line, lastRate } = run;
    const before = run.path.at(-2);
    if (lastRate > limit) {
      return `Overshooting: above a rate of ${readable(limit, 3)} the swings grow.${run.decay ? " The decay is lowering it." : ""}`;
    }
    if (isInValley(run)) return VALLEY;
    if (dot(problem.gradient(before), problem.gradient(line)) < 0) return "Oscillating: it jumped over the lowest point.";
    if (lastRate < good / 10 || line.cost >= before.cost) return CREEPING;
    return ["near", "tied"].includes(kind) ? "The steps shrink as the ground flattens." : "Heading downhill.";
  }

  function stochasticMotion(run, { good }) {
    const { problem, line, lastRate } = run;
    // The share of a typical row's miss that one step takes back.
    const pull = lastRate * (1 + problem.varX + problem.meanX ** 2);
    if (pull > 0.4) return "Lurching: each row drags the line its own way. Lower the rate.";
    if (isInValley(run)) return VALLEY;
    if (line.cost - problem.leastCost < pull * problem.leastCost) {
      return `Each row nudges it about. ${run.decay ? "The decay is calming it." : "A decaying rate calms it."}`;
    }
    if (lastRate < good / 10) return CREEPING;
    // Single steps go both ways, so a count is the only account that stays true long enough to read.
    const recent = run.path.slice(-RECENT_STEPS - 1);
    const falls = recent.filter(({ cost }, i) => i && cost < recent[i - 1].cost).length;
    if (run.steps === 1) return `The first row ${falls ? "lowered" : "did not lower"} the cost.`;
    return `The cost fell in ${falls} of the last ${recent.length - 1} steps.`;
  }

  /** Where a descent stands, and what it is doing. */
  function descent(run) {
    const rates = run.problem.rates();
    if (run.diverged) {
      return { standing: "Diverged.", motion: `The steps overshot until the cost exploded. Try a rate near ${readable(rates.good, 2)}.` };
    }
    const { kind, text } = standing(run.problem, run.line, "cost");
    if (!run.steps) return { standing: text, motion: "Press Play or Step." };
    const said = [];
    if (!run.stochastic && run.rate > rates.limit && run.lastRate < rates.limit) {
      said.push(`The decay rescued it: a constant rate above ${readable(rates.limit, 3)} diverges.`);
    }
    if (run.stopped) said.push(`Stopped at the limit of ${counted(run.steps, "step")}.`);
    else if (kind !== "best") said.push(run.stochastic ? stochasticMotion(run, rates) : batchMotion(run, kind, rates));
    return { standing: text, motion: said.join(" ") };
  }

  /** The two costs to compare with, and which descent is ahead of the mean's as things stand. */
  function race(batch, stochastic) {
    const { problem } = batch;
    const yardsticks = `Guessing the mean costs ${readable(problem.meanCost)}, and the best line ${readable(problem.leastCost)}.`;
    const ahead = [batch, stochastic].filter((run) => !run.diverged && standing(problem, run.line, "cost").ahead);
    let lead = "";
    if (ahead.length === 1) lead = `Only ${ahead[0].stochastic ? "stochastic" : "batch"} descent is ahead of the mean.`;
    if (ahead.length === 2 && batch.rowsToGetAhead && stochastic.rowsToGetAhead) {
      lead = `To get ahead of the mean and stay there, batch descent read ${counted(batch.rowsToGetAhead, "row")}`
        + ` and stochastic descent ${counted(stochastic.rowsToGetAhead, "row")}.`;
    }
    return { yardsticks, lead };
  }

  return { byHand, descent, race };
})();
