// "Watch it learn": batch and stochastic descent, side by side.
"use strict";

/** At most about a thousand of a path's steps, the early and the latest ones all kept. */
function stepsToDraw(steps) {
  const kept = [];
  // An odd stride shows both sides of a zigzag.
  for (let i = 0; i <= steps; i += i > steps - 100 ? 1 : Math.min(Math.floor(i / 150) | 1, 99)) kept.push(i);
  return kept;
}

/** One method's three figures and its read-out. */
class Learner {
  constructor(element, onStart) {
    this.element = element;
    [this.rows, this.map, this.costs] = [...element.querySelectorAll(".stage")].map((stage) => new Stage(stage));
    this.map.onClick((slope, intercept) => onStart({ slope, intercept }));
  }

  frame(problem, label) {
    const { best, meanX, varX, y } = problem;
    const [low, high] = paddedRange(y);
    // Show the starting line too, where that does not squash the rows.
    const heights = Math.abs(low + high) < 4 * (high - low) ? [...y, 0] : y;
    this.rows.frameRows(problem, label, paddedRange(heights), 4);
    this.rows.markLine("best", best);

    const fromZero = Math.sqrt(2 * (problem.cost({ slope: 0, intercept: 0 }) - problem.leastCost));
    const radius = Math.max(fromZero, Math.sqrt(problem.varY)) || 1;
    const rings = [0.08, 0.25, 0.5, 0.75, 1, 1.3, 1.65].map((share) => {
      const ring = problem.contour(share * radius);
      return {
        type: "scatter", mode: "lines", fill: "toself", hoverinfo: "skip",
        x: ring.map((line) => line.slope), y: ring.map((line) => line.intercept),
        fillcolor: `${STYLE.grey}10`, line: { color: `${STYLE.grey}55`, width: 1 },
      };
    });
    const around = (centre, least) => [-1.3, 1.3].map((side) => centre + side * Math.max(Math.abs(centre), least));
    this.map.frame(
      rings,
      { title: "Slope", range: around(best.slope, radius / Math.sqrt(varX + meanX ** 2)), showgrid: false },
      { title: "Intercept", range: around(best.intercept, radius), showgrid: false },
    );
    this.map.mark("goal", [[[best.slope, best.intercept]]]);
    this.map.mark("goal-hole", [[[best.slope, best.intercept]]]);
  }

  update(run, rival) {
    const { problem, line, path, row } = run;
    this.rows.markLine("line", line);
    this.rows.mark("now", row === null ? [] : [[[problem.x[row], problem.y[row]]]]);
    this.map.mark("trail", [stepsToDraw(run.steps).map((i) => [path[i].slope, path[i].intercept])]);
    this.map.mark("footprints", path.slice(0, 16).map(({ slope, intercept }) => [[slope, intercept]]));
    this.map.mark("now", [[[line.slope, line.intercept]]]);
    this.updateCosts(run, rival);
    this.element.classList.toggle("diverged", run.diverged);
    show(this.element, {
      steps: run.steps.toLocaleString("en-US"),
      rows: run.rowsEvaluated.toLocaleString("en-US"),
      cost: readable(line.cost),
      line: `slope ${readable(line.slope)}, intercept ${readable(line.intercept)}`,
      status: explain(run),
    });
  }

  updateCosts(run, rival) {
    const { leastCost, n } = run.problem;
    const decades = Math.ceil(Math.log10(Math.max(run.rowsEvaluated, rival.rowsEvaluated, 100 * n)) + 0.05);
    const top = 1.3 * run.path[0].cost || 1;
    const x = { title: "Rows evaluated (log scale)", type: "log", range: [-0.4, decades], dtick: decades > 6 ? 2 : 1 };
    let y = { title: "Cost", type: "linear", range: [-top / 25, top] };
    let [floor, ceiling] = [0, 50 * top];
    if (run.peak > top) {
      // Only a log scale can show a cost that explodes.
      [floor, ceiling] = [Math.max(leastCost, top / 1e4) / 2, Infinity];
      const range = [Math.log10(floor), 3 * Math.ceil(Math.log10(2 * run.peak) / 3)];
      y = { title: "Cost (log scale)", type: "log", range, dtick: Math.ceil((range[1] - range[0]) / 4) };
    }
    if (JSON.stringify([x, y]) !== JSON.stringify([this.costs.x, this.costs.y])) this.costs.frame([], x, y);
    const inView = (cost) => Math.min(Math.max(cost, floor), ceiling);
    // A log scale has no zero, so the start stands just left of one row. The cost changes only
    // once a step has read all its rows.
    const START = 0.55;
    const curve = ({ path, steps, rowsPerStep }) => {
      const points = stepsToDraw(steps).map((i) => [i * rowsPerStep || START, inView(path[i].cost)]);
      return steps ? points.toSpliced(1, 0, [rowsPerStep, points[0][1]]) : points;
    };
    this.costs.mark("best", [[0.1, 10 ** decades].map((rows) => [rows, inView(leastCost)])]);
    this.costs.mark("rival", [curve(rival)]);
    this.costs.mark("trail", [curve(run)]);
    this.costs.mark("now", [[[run.rowsEvaluated || START, inView(run.line.cost)]]]);
  }
}

/** What a run is doing, and why, in a sentence or two. */
function explain(run) {
  const { problem, steps, line, path } = run;
  const { limit, good } = problem.rates();
  const stochastic = run.order !== null;
  if (run.diverged) {
    const remedy = stochastic ? `Try a rate near ${readable(good, 2)}.` : `The rate must be under ${readable(limit, 3)}.`;
    return `Diverged: the steps overshot by more and more, so the cost exploded. ${remedy}`;
  }
  if (!steps) return "Ready. Press Play or Step.";
  if (line.cost <= problem.leastCost + 1e-9 * path[0].cost) return "Arrived at the best line.";
  if (run.stopped) return `Stopped at the limit of ${counted(steps, "step")}.`;
  if (line.cost > path[0].cost && (!stochastic || run.rate > 2 * good)) {
    return "Worse than at the start: the steps overshoot. Lower the rate.";
  }
  if (stochastic && run.currentRate > 4 * good) return "Lurching: each row pulls the line too far its own way.";
  if (!stochastic && run.currentRate > limit / 2 && !run.arrival) {
    return "Oscillating: each step jumps over the lowest point and lands on the far side.";
  }
  const { across, along } = problem.curvature();
  if (across > 100 * along && steps * run.currentRate * across > 4) {
    return "Down in a long, flat valley, where progress is slow. Standardise the feature to make it a round bowl.";
  }
  if (!run.arrival) return run.rate < good / 10 ? "Creeping downhill: the steps are tiny." : "Heading downhill.";
  if (!stochastic) return "Nearly there. The steps shrink as the ground flattens.";
  return `Near the best line, but each row nudges it about. ${run.decay ? "The decaying rate is calming it." : "A decaying rate calms it."}`;
}

class Learning {
  constructor(section) {
    this.section = section;
    this.form = byId("learn-settings").elements;
    this.learners = ["batch", "stochastic"].map((id) => new Learner(byId(id), (start) => this.startAt(start)));
    this.preset = "good";
    this.seed = this.form.seed.valueAsNumber;

    const { form } = this;
    const setRate = (rate, preset = null) => Object.assign(this, { rate, preset }).reset();
    form.slider.addEventListener("input", () => setRate(Number((10 ** form.slider.valueAsNumber).toPrecision(3))));
    onNumber(form.rate, setRate, (rate) => rate > 0 && rate < 1e100);
    onNumber(form.seed, (seed) => Object.assign(this, { seed }).reset(), Number.isInteger);
    for (const part of ["slope", "intercept"]) onNumber(form[part], (value) => this.startAt({ ...this.start, [part]: value }));
    for (const radio of form.preset) radio.addEventListener("change", () => setRate(this.presetRate(radio.value), radio.value));
    for (const radio of form.schedule) radio.addEventListener("change", () => this.reset());
    for (const radio of form.scale) radio.addEventListener("change", () => this.load(this.feature));
    for (const button of section.querySelectorAll("[data-steps]")) {
      button.addEventListener("click", () => this.pause().run(Number(button.dataset.steps)));
    }
    byId("learn-play").addEventListener("click", () => (this.timer ? this.pause() : this.play()));
    byId("learn-reset").addEventListener("click", () => this.pause().reset());
  }

  load(feature) {
    const raw = problemFor(feature);
    const standardised = this.form.scale.value === "standardised";
    Object.assign(this, { feature, problem: standardised ? raw.standardised() : raw });
    const { slow, limit } = this.problem.rates();
    Object.assign(this.form.slider, { min: Math.log10(slow / 10), max: Math.log10(limit * 3) });
    if (this.preset) this.rate = this.presetRate(this.preset);
    for (const learner of this.learners) learner.frame(this.problem, feature.label + (standardised ? ", standardised" : ""));
    this.startAt({ slope: 0, intercept: 0 });
  }

  presetRate(name) {
    return Number(this.problem.rates()[name].toPrecision(3));
  }

  startAt(start) {
    this.start = start;
    this.reset();
  }

  reset() {
    const { form, problem, rate, start, seed } = this;
    form.slider.value = Math.log10(rate);
    form.slider.setAttribute("aria-valuetext", readable(rate));
    for (const radio of form.preset) radio.checked = radio.value === this.preset;
    for (const [name, value] of Object.entries({ rate, ...start })) setNumber(form[name], value);
    const decay = form.schedule.value === "decaying";
    this.runs = [false, true].map((stochastic) => new Simulator.Descent(problem, { stochastic, rate, decay, start, seed }));
    this.run(0);
  }

  run(steps) {
    const [batch, stochastic] = this.runs.map((run) => run.run(steps));
    this.learners[0].update(batch, stochastic);
    this.learners[1].update(stochastic, batch);
    let race = `The least possible cost is ${readable(this.problem.leastCost)}.`;
    if (batch.arrival && stochastic.arrival && !stochastic.diverged) {
      race += ` To come 99% of the way down to it, batch descent evaluated ${counted(batch.arrival, "row")}`
        + ` and stochastic descent ${stochastic.arrival.toLocaleString("en-US")}.`;
    }
    show(this.section, { race });
  }

  play() {
    if (this.runs.every((run) => run.stopped)) this.reset();
    byId("learn-play").textContent = "Pause";
    // Slow at first, when each step is worth seeing, and quicker as the steps shrink.
    const tick = () => {
      const done = Math.max(...this.runs.map((run) => run.steps));
      this.run(Math.ceil((done + 1) / 100));
      if (this.runs.every((run) => run.stopped)) this.pause();
      else this.timer = setTimeout(tick, Math.max(25, 160 - 5 * done));
    };
    tick();
  }

  pause() {
    clearTimeout(this.timer);
    this.timer = null;
    byId("learn-play").textContent = "Play";
    return this;
  }
}
