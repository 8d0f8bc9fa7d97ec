// A row's prediction, interval and contributions, from what calculator.py describes.
"use strict";

const sumOf = (values) => values.reduce((a, b) => a + b, 0);
const dotProduct = (short, long) => short.reduce((sum, value, i) => sum + value * long[i], 0);

/** Straight between the knots, and level past the ends. */
function interpolate(x, knots, values) {
  if (Number.isNaN(x)) return NaN;
  const next = knots.findIndex((knot) => x < knot);
  if (next <= 0) return values.at(next);
  const share = (x - knots[next - 1]) / (knots[next] - knots[next - 1]);
  return values[next - 1] + share * (values[next] - values[next - 1]);
}

class Calculator {
  constructor(model) {
    this.model = model;
    this.graph = new Graph(model.graph);
  }

  /** `values` has a number for each control: for a level, its place. */
  answer(values) {
    const { columns, average, isLog, reasons, interval } = this.model;
    const valueOf = this.#evaluate(values);
    const linear = valueOf(this.model.linear);
    const inUnits = isLog ? Math.exp : (value) => value;
    const reason = reasons.find(([, condition]) => valueOf(condition) === 1)?.[0];
    if (reason || !Number.isFinite(inUnits(linear))) {
      return { reason: reason ?? "it is too large for a 64-bit number", contributions: [], bounds: [] };
    }
    const gap = linear - average;
    const scale = isLog ? Math.exp(average) * (gap ? Math.expm1(gap) / gap : 1) : 1;
    const offsets = interval ? this.#offsets(valueOf, linear) : [];
    const gain = interval ? this.#runningOn(values, linear) : 0;
    return {
      prediction: inUnits(linear),
      average: inUnits(average),
      contributions: columns.map(({ contribution }) => scale * valueOf(contribution)),
      bounds: offsets.map((offset, side) => inUnits(linear + offset + (side ? Math.max : Math.min)(gain, 0))),
    };
  }

  #evaluate(values) {
    const own = this.model.columns.map(({ cells }, i) => (cells ? cells[values[i]] : values[i]));
    return this.graph.evaluate([...own, ...this.model.fixed].map(orGap));
  }

  /** As in bounds.py. They are NaN where the training rows bound nothing. */
  #offsets(valueOf, linear) {
    const { leverage, calibration, margin, robust } = this.model.interval;
    if (leverage.broken.some((condition) => valueOf(condition) === 1)) return [NaN, NaN];
    const centred = leverage.centred.map(valueOf);
    const whitened = [leverage.constant, ...leverage.whitener.map((column) => dotProduct(column, centred))];
    const squares = robust ? this.#robustSquares(whitened) : dotProduct(whitened, whitened);
    const share = squares * leverage.meanWeight + valueOf(leverage.ofEffects);
    if (calibration) return this.#calibrated(valueOf, linear, share);
    return [-1, 1].map((side) => side * margin * Math.sqrt((share + 1) / leverage.meanWeight));
  }

  #robustSquares(whitened) {
    const { root, signs, loneRows, start } = this.model.interval.robust;
    const own = whitened.slice(start);
    if (loneRows.some((row) => Math.abs(dotProduct(row, own)) > Math.hypot(...own))) return NaN;
    return dotProduct(signs, root.map((row) => dotProduct(row, own) ** 2));
  }

  /** As in calibration.py. */
  #calibrated(valueOf, prediction, leverage) {
    const { knots, tails, usualLeverage, discreteSlack, rows } = this.model.interval.calibration;
    const own = { prediction, distance: Math.log1p(leverage * rows) };
    const size = this.#scale(valueOf, own) * Math.sqrt(1 + leverage);
    const outward = tails.map((values, side) => (side ? size : -size) * interpolate(prediction, knots, values));
    const unusual = Math.max((leverage - usualLeverage) / (1 + leverage), 0);
    const longest = Math.max(...outward, 0);
    return outward.map((offset, side) => {
      const reach = Math.max(offset, 0);
      const evened = offset - reach + Math.hypot(reach * Math.sqrt(1 - unusual), longest * Math.sqrt(unusual));
      const slack = Math.min(3 * leverage, 1);
      const widened = evened + Math.abs(evened) * (discreteSlack === null ? slack * (evened < 0) : slack + discreteSlack);
      return side ? widened : -widened;
    });
  }

  /** As in scale.py. */
  #scale(valueOf, own) {
    const { curves, ofLevels, unit } = this.model.interval.calibration;
    let [effect, growth] = [valueOf(ofLevels), 0];
    for (const [covariate, knots, values] of curves) {
      const x = typeof covariate === "string" ? own[covariate] : valueOf(covariate);
      if (Number.isNaN(x)) continue;
      const slope = (i) => (values.at(i + 1) - values.at(i)) / (knots.at(i + 1) - knots.at(i));
      effect += interpolate(x, knots, values);
      growth += slope(0) * Math.min(x - knots[0], 0) + slope(-2) * Math.max(x - knots.at(-1), 0);
    }
    return unit * Math.exp(effect) * (1 + Math.max(growth, 0));
  }

  /** As in clips.py. */
  #runningOn(values, linear) {
    const gains = this.model.columns.map(({ clip }, i) => {
      const edge = clip?.length ? clamp(values[i], ...clip) : values[i];
      if (!Math.abs(values[i] - edge)) return 0;
      const at = (value) => this.#evaluate(values.with(i, value))(this.model.linear);
      const inner = clamp(2 * edge - values[i], ...clip);
      return at(edge) + ((at(edge) - at(inner)) / (edge - inner)) * (values[i] - edge) - linear || 0;
    });
    return sumOf(gains);
  }
}
