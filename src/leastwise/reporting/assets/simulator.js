// The arithmetic of fitting y = slope * x + intercept. It knows nothing of the page.
"use strict";

const Simulator = (() => {
  const MOST_STEPS = 100000;
  const DIVERGED = 1e6; // The cost has grown by this factor.
  const DECAY_POWER = 0.25; // As in SGDRegressor's "invscaling" schedule.

  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

  /** Some rows, and the few statistics from which any line's cost and gradient follow. */
  class Problem {
    constructor(x, y) {
      Object.assign(this, { x, y, n: x.length, meanX: mean(x), meanY: mean(y) });
      if (y.every((value) => value === y[0])) this.meanY = y[0];
      const dx = x.map((value) => value - this.meanX);
      const dy = y.map((value) => value - this.meanY);
      this.varX = mean(dx.map((value) => value * value));
      this.varY = mean(dy.map((value) => value * value));
      const slope = mean(dx.map((value, i) => value * dy[i])) / this.varX;
      this.best = { slope, intercept: this.meanY - slope * this.meanX };
      this.leastCost = mean(dx.map((value, i) => (slope * value - dy[i]) ** 2)) / 2;
      this.height = Math.sqrt(this.varY) || Math.abs(this.meanY) || 1;
      this.flat = { slope: 0, intercept: this.meanY };
      this.meanCost = this.settledCost(this.flat);
    }

    standardised() {
      const deviation = Math.sqrt(this.varX);
      return new Problem(this.x.map((value) => (value - this.meanX) / deviation), this.y);
    }

    scores({ slope, intercept }) {
      const errors = this.x.map((value, i) => Math.abs(slope * value + intercept - this.y[i]));
      const mae = mean(errors);
      const mse = 2 * this.settledCost({ slope, intercept });
      const r2 = this.varY > 0 ? 1 - mse / this.varY : null;
      return { total: mae * this.n, mae, mse, rmse: Math.sqrt(mse), r2 };
    }

    /** Half the mean squared error. */
    cost({ slope, intercept }) {
      const bias = slope * this.meanX + intercept - this.meanY;
      return this.leastCost + (this.varX * (slope - this.best.slope) ** 2 + bias * bias) / 2;
    }

    /** The cost, or the least cost if the line is the best one but for rounding. */
    settledCost(line) {
      const rounding = 1e-6 * this.height + 1e-15 * (Math.abs(this.best.intercept) + Math.abs(this.meanY));
      const cost = this.cost(line);
      return cost - this.leastCost <= rounding ** 2 ? this.leastCost : cost;
    }

    /** The gradient of the cost over all rows. */
    gradient({ slope, intercept }) {
      const bias = slope * this.meanX + intercept - this.meanY;
      return { slope: this.varX * (slope - this.best.slope) + this.meanX * bias, intercept: bias };
    }

    /** The gradient of one row's cost. */
    rowGradient({ slope, intercept }, row) {
      const error = slope * this.x[row] + intercept - this.y[row];
      return { slope: error * this.x[row], intercept: error };
    }

    /** The ring of lines whose cost is radius² / 2 above the least. */
    contour(radius, points = 240) {
      return Array.from({ length: points + 1 }, (_, i) => {
        const angle = (2 * Math.PI * i) / points;
        const slope = this.best.slope + (radius * Math.cos(angle)) / Math.sqrt(this.varX);
        return { slope, intercept: this.meanY - slope * this.meanX + radius * Math.sin(angle) };
      });
    }

    /** How sharply the cost curves across its valley, and along it. */
    curvature() {
      const half = (this.varX + this.meanX ** 2 + 1) / 2;
      const across = half + Math.sqrt(Math.max(half * half - this.varX, 0));
      return { across, along: this.varX / across };
    }

    /** Learning rates with four behaviours. Batch descent diverges above `limit`. */
    rates() {
      const limit = 2 / this.curvature().across;
      const neverOvershootsARow = 1 / (1 + Math.max(...this.x.map((value) => value * value)));
      const good = Math.min(limit / 40, neverOvershootsARow);
      return { slow: good / 50, good, oscillating: 0.93 * limit, diverging: 1.1 * limit, limit };
    }
  }

  /** Row numbers without end: a fresh shuffle for each pass, fixed by the seed. */
  function* shuffled(n, seed) {
    const order = Array.from({ length: n }, (_, i) => i);
    let state = seed >>> 0;
    const random = () => {
      // A counter, stirred so that neighbouring seeds give unrelated orders.
      state = (state + 0x9e3779b9) >>> 0;
      const stirred = Math.imul(state ^ (state >>> 16), 0x85ebca6b);
      return (Math.imul(stirred ^ (stirred >>> 13), 0xc2b2ae35) >>> 0) / 2 ** 32;
    };
    for (;;) {
      for (let i = n - 1; i > 0; i--) {
        const j = Math.floor(random() * (i + 1));
        [order[i], order[j]] = [order[j], order[i]];
      }
      yield* order;
    }
  }

  /** One run of gradient descent. `path` holds the start, and then the line after each step. */
  class Descent {
    constructor(problem, { stochastic, rate, decay = false, start, seed = 0 }) {
      Object.assign(this, { problem, stochastic, rate, decay, diverged: false, overflowed: false, row: null });
      this.order = stochastic ? shuffled(problem.n, seed) : null;
      this.rowsPerStep = stochastic ? 1 : problem.n;
      this.path = [{ ...start, cost: problem.cost(start) }];
      this.peak = this.path[0].cost;
      // The rows read when it last got ahead of guessing the mean; null while it is behind.
      this.rowsToGetAhead = this.line.cost < problem.meanCost ? 0 : null;
    }

    get line() { return this.path.at(-1); }
    get steps() { return this.path.length - 1; }
    get rowsRead() { return this.steps * this.rowsPerStep; }
    get lastRate() { return this.rateOf(this.steps); }
    get stopped() { return this.diverged || this.steps >= MOST_STEPS; }

    rateOf(step) { return this.decay ? this.rate / step ** DECAY_POWER : this.rate; }

    run(steps) {
      const { problem } = this;
      const ceiling = DIVERGED * Math.max(this.path[0].cost, problem.cost({ slope: 0, intercept: 0 }));
      for (let i = 0; i < steps && !this.stopped; i++) {
        const [line, rate] = [this.line, this.rateOf(this.steps + 1)];
        if (this.order) this.row = this.order.next().value;
        const gradient = this.order ? problem.rowGradient(line, this.row) : problem.gradient(line);
        const next = {
          slope: line.slope - rate * gradient.slope,
          intercept: line.intercept - rate * gradient.intercept,
        };
        next.cost = problem.cost(next);
        this.diverged = !(next.cost <= Math.min(ceiling, Number.MAX_VALUE));
        this.overflowed = !Number.isFinite(next.cost);
        if (this.overflowed) break;
        this.path.push(next);
        this.peak = Math.max(this.peak, next.cost);
        this.rowsToGetAhead = next.cost < problem.meanCost ? this.rowsToGetAhead ?? this.rowsRead : null;
      }
      return this;
    }
  }

  return { Problem, Descent, shuffled };
})();
