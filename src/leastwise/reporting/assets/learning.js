// "Watch it learn": batch and stochastic descent, side by side.
"use strict";

class Learning {
  constructor(section) {
    this.section = section;
    this.form = byId("learn-settings").elements;
    this.figures = new DescentFigures((start) => this.startAt(start));
    this.preset = "good";
    this.seed = 1;

    const { form } = this;
    const setRate = (rate, preset = null) => Object.assign(this, { rate, preset }).reset();
    const box = (name, options) => new NumberBox(form[name], { onComplaint: (text) => this.refuse(text), ...options });
    this.boxes = {
      rate: box("rate", {
        onValue: setRate,
        complaint: (rate) => (rate > 0 ? "" : "The learning rate must be above 0."),
        // One of its leading digit, so that Down from 0.001 gives 0.0009 and never 0.
        step: (rate, direction) => powerOfTen(direction > 0 ? rate : rate / 1.5),
      }),
      seed: box("seed", {
        onValue: (seed) => Object.assign(this, { seed }).reset(),
        complaint: (seed) => (Number.isInteger(seed) ? "" : "The seed must be a whole number."),
        step: () => 1,
      }),
    };
    for (const part of LINE_PARTS) {
      this.boxes[part] = box(part, {
        onValue: (value) => this.startAt({ ...this.start, [part]: value }),
        step: () => powerOfTen(this.figures.span(part) / 20),
      });
    }
    form.slider.addEventListener("input", () => setRate(Number((10 ** form.slider.valueAsNumber).toPrecision(3))));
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
    // Dates stay dates on their axis, so a note gives the units instead.
    const label = feature.label + (standardised && !feature.isDate ? ", standardised" : "");
    this.figures.frame(this.problem, { ...feature, label });
    const dateUnits = () => (standardised ? standardisedDateUnits(raw) : RAW_DATE_UNITS);
    show(this.section, { units: feature.isDate ? dateUnits() : "" });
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
    for (const [name, value] of Object.entries({ rate, seed, ...start })) this.boxes[name].set(value);
    this.allowSteps(true);
    const descent = (stochastic) =>
      new Simulator.Descent(problem, { stochastic, rate, start, seed, decay: form.schedule.value === "decaying" });
    this.runs = { batch: descent(false), stochastic: descent(true) };
    this.run(0);
  }

  /** While a box holds no usable number, nothing may run on the one that it held before. */
  refuse(complaint) {
    this.pause().allowSteps(false);
    for (const name of Object.keys(this.runs)) show(byId(name), { motion: `Waiting for a setting. ${complaint}` });
  }

  allowSteps(allowed) {
    for (const button of this.section.querySelectorAll("#learn-play, [data-steps]")) button.disabled = !allowed;
  }

  run(steps) {
    for (const [name, run] of Object.entries(this.runs)) {
      const { line } = run.run(steps);
      byId(name).classList.toggle("diverged", run.diverged);
      show(byId(name), {
        steps: run.steps.toLocaleString("en-US"),
        rows: run.rowsRead.toLocaleString("en-US"),
        cost: run.overflowed ? "too large" : readable(run.problem.settledCost(line)),
        slope: readable(line.slope),
        intercept: readable(line.intercept),
        ...Commentary.descent(run),
      });
    }
    this.figures.update(this.runs);
    show(this.section, Commentary.race(this.runs.batch, this.runs.stochastic));
  }

  get stopped() { return Object.values(this.runs).every((run) => run.stopped); }

  play() {
    if (this.stopped) this.reset();
    byId("learn-play").textContent = "Pause";
    // Slow at first, when each step is worth seeing, and quicker as the steps shrink.
    const tick = () => {
      const done = Math.max(this.runs.batch.steps, this.runs.stochastic.steps);
      this.run(Math.ceil((done + 1) / 100));
      if (this.stopped) this.pause();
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
