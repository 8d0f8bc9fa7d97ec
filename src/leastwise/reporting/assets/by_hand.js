// "Fit it by hand": two sliders, a line and its errors.
"use strict";

class ByHand {
  constructor(section) {
    this.section = section;
    this.stage = new Stage(byId("hand-plot"));
    for (const part of ["slope", "intercept"]) {
      const slider = byId(`hand-${part}`);
      slider.addEventListener("input", () =>
        this.move(part, roundTo(slider.valueAsNumber, (slider.max - slider.min) / 1000)));
      onNumber(byId(`hand-${part}-value`), (value) => this.move(part, value));
    }
    byId("hand-pivot").addEventListener("change", () => this.set(this.line));
    byId("hand-best").addEventListener("click", () => this.set(this.problem.best));
    byId("hand-flat").addEventListener("click", () => this.set(this.flat));
  }

  load(feature) {
    const problem = (this.problem = problemFor(feature));
    this.flat = { slope: 0, intercept: problem.meanY };
    this.height = Math.sqrt(problem.varY) || Math.abs(problem.meanY) || 1;
    this.steepest = (2.5 * this.height) / Math.sqrt(problem.varX);
    // Far from x = 0, the least change of slope would swing the line out of sight.
    byId("hand-pivot").checked = problem.meanX ** 2 > 36 * problem.varX;
    this.stage.frameRows(problem, feature.label, paddedRange(problem.y, 0.1), 6);
    this.set(this.flat);
  }

  move(part, value) {
    const line = { ...this.line, [part]: value };
    if (part === "slope" && byId("hand-pivot").checked) {
      line.intercept -= (value - this.line.slope) * this.problem.meanX;
    }
    this.set(line, part);
  }

  set(line, moved) {
    this.line = line;
    const { problem, stage, height } = this;
    const pivot = byId("hand-pivot").checked;
    const centre = problem.meanY - (pivot ? line.slope * problem.meanX : 0);
    const reach = 3 * height + (pivot ? 0 : (this.steepest * Math.abs(problem.meanX)) / 2);
    const controls = {
      slope: [0, this.steepest, this.steepest / 1e4],
      intercept: [centre, reach, height / 1e4],
    };
    for (const [part, [middle, half, precision]] of Object.entries(controls)) {
      Object.assign(byId(`hand-${part}`), { min: middle - half, max: middle + half, value: line[part] });
      setNumber(byId(`hand-${part}-value`), part === moved ? line[part] : roundTo(line[part], precision));
    }

    const predict = (x) => line.slope * x + line.intercept;
    const [low, high] = stage.y.range;
    const inView = (y) => Math.min(Math.max(y, low), high);
    stage.mark("errors", problem.x.map((x, i) => [[x, problem.y[i]], [x, inView(predict(x))]]));
    stage.markLine("line", line);

    const { total, mae, mse, rmse, r2 } = problem.scores(line);
    show(this.section, {
      total: readable(total),
      mae: readable(mae),
      mse: readable(mse),
      rmse: readable(rmse),
      r2: r2 !== null && Math.abs(r2) < 10 ? r2.toFixed(4).replace(/^-(?=0\.0+$)/, "").replace("-", "−") : readable(r2),
      verdict: this.verdict(rmse),
    });
  }

  verdict(rmse) {
    const [best, flat] = [Math.sqrt(2 * this.problem.leastCost), Math.sqrt(this.problem.varY)];
    const slack = 1e-7 * this.height;
    if (rmse <= best + slack) return "This is the best line: no other has a smaller RMSE.";
    const goal = `The best line has an RMSE of ${readable(best)}.`;
    if (Math.abs(rmse - flat) <= slack) return `This is as good as guessing the mean. ${goal}`;
    if (rmse > flat) return `Worse than guessing the mean. ${goal}`;
    return `${rmse < best + (flat - best) / 20 ? "Very close" : "Better than guessing the mean"}. ${goal}`;
  }
}
