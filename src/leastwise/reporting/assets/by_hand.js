// "Fit it by hand": two sliders, a line and its errors.
"use strict";

class ByHand {
  constructor(section) {
    this.section = section;
    this.stage = new Stage(byId("hand-plot"));
    this.boxes = {};
    for (const part of LINE_PARTS) {
      const slider = byId(`hand-${part}`);
      slider.addEventListener("input", () =>
        this.move(part, roundTo(slider.valueAsNumber, (slider.max - slider.min) / 1000)));
      this.boxes[part] = new NumberBox(byId(`hand-${part}-value`), {
        onValue: (value) => this.move(part, value),
        step: () => powerOfTen(this.scale[part] / 20),
      });
    }
    byId("hand-pivot").addEventListener("change", () => this.set(this.line));
    byId("hand-best").addEventListener("click", () => this.set(this.problem.best));
    byId("hand-flat").addEventListener("click", () => this.set(this.problem.flat));
  }

  load(feature) {
    const problem = (this.problem = problemFor(feature));
    this.scale = { slope: problem.height / Math.sqrt(problem.varX), intercept: problem.height };
    // Far from x = 0, the least change of slope would swing the line out of sight.
    byId("hand-pivot").checked = problem.meanX ** 2 > 36 * problem.varX;
    this.stage.frameRows(problem, feature, paddedRange(problem.y, 0.1), 6);
    show(this.section, { units: feature.isDate ? RAW_DATE_UNITS : "" });
    this.line = problem.flat;
    this.set(problem.flat);
  }

  move(part, value) {
    const line = { ...this.line, [part]: value };
    if (part === "slope" && byId("hand-pivot").checked) {
      line.intercept -= (value - this.line.slope) * this.problem.meanX;
    }
    this.set(line, part);
  }

  set(line, moved) {
    const { problem, stage, line: before } = this;
    this.line = line;
    this.setControls(moved);

    const predict = (x) => line.slope * x + line.intercept;
    stage.mark("errors", problem.x.map((x, i) => [[x, problem.y[i]], [x, clamp(predict(x), ...stage.y.range)]]));
    stage.markLine("line", line);

    const { total, mae, mse, rmse, r2 } = problem.scores(line);
    const { standing, goal, mae: aboutMae } = Commentary.byHand(problem, line, before);
    show(this.section, {
      total: readable(total),
      mae: readable(mae),
      mse: readable(mse),
      rmse: readable(rmse),
      r2: r2 !== null && Math.abs(r2) < 10 ? r2.toFixed(4).replace(/^-(?=0\.0+$)/, "").replace("-", "−") : readable(r2),
      standing,
      goal,
      aboutMae,
    });
  }

  setControls(moved) {
    const { problem, line, scale } = this;
    const pivot = byId("hand-pivot").checked;
    const steepest = 2.5 * scale.slope;
    const centre = problem.meanY - (pivot ? line.slope * problem.meanX : 0);
    const reach = 3 * scale.intercept + (pivot ? 0 : steepest * Math.abs(problem.meanX) / 2);
    for (const [part, [middle, half]] of Object.entries({ slope: [0, steepest], intercept: [centre, reach] })) {
      Object.assign(byId(`hand-${part}`), { min: middle - half, max: middle + half, value: line[part] });
      this.boxes[part].set(part === moved ? line[part] : roundTo(line[part], scale[part] / 1e4));
    }
  }
}
