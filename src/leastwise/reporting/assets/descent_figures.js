// The three figures of "Watch it learn". Each shows both descents.
"use strict";

/** At most about a thousand of a path's steps, the early and the latest ones all kept. */
function stepsToDraw(steps) {
  const kept = [];
  // An odd stride shows both sides of a zigzag.
  for (let i = 0; i <= steps; i += i > steps - 100 ? 1 : Math.min(Math.floor(i / 150) | 1, 99)) kept.push(i);
  return kept;
}

class DescentFigures {
  constructor(onStart) {
    [this.rows, this.map, this.costs] = ["rows", "map", "costs"].map((name) => new Stage(byId(`learn-${name}`)));
    this.map.onClick((slope, intercept) => onStart({ slope, intercept }));
  }

  frame(problem, feature) {
    const { best, meanX, varX, y } = problem;
    const [low, high] = paddedRange(y);
    // Show the starting line too, where that does not squash the rows.
    const heights = Math.abs(low + high) < 4 * (high - low) ? [...y, 0] : y;
    this.rows.frameRows(problem, feature, paddedRange(heights), 4);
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
      { title: "Slope", range: around(best.slope, radius / Math.sqrt(varX + meanX ** 2)), showgrid: false, nticks: 5 },
      { title: "Intercept", range: around(best.intercept, radius), showgrid: false },
    );
    for (const mark of ["goal", "goal-hole"]) this.map.mark(mark, [[[best.slope, best.intercept]]]);
  }

  /** How much of one part of a line the map spans. */
  span(part) {
    const [low, high] = (part === "slope" ? this.map.x : this.map.y).range;
    return high - low;
  }

  /** `runs` holds each descent under the name of its marks. */
  update(runs) {
    const inView = this.frameCosts(Object.values(runs));
    const onMap = ({ slope, intercept }) => [slope, intercept];
    for (const [name, { problem, line, path, row, steps, rowsPerStep }] of Object.entries(runs)) {
      const drawn = stepsToDraw(steps);
      this.rows.markLine(`${name}.line`, line);
      this.rows.mark(`${name}.now`, row === null ? [] : [[[problem.x[row], problem.y[row]]]]);
      this.map.mark(`${name}.trail`, [drawn.map((i) => onMap(path[i]))]);
      this.map.mark(`${name}.footprints`, path.slice(0, 16).map((step) => [onMap(step)]));
      this.map.mark(`${name}.now`, [[onMap(line)]]);
      // A log scale has no zero, so the start stands just left of one row. The cost changes only
      // once a step has read all its rows.
      const curve = drawn.map((i) => [i * rowsPerStep || 0.55, inView(path[i].cost)]);
      this.costs.mark(`${name}.trail`, [steps ? curve.toSpliced(1, 0, [rowsPerStep, curve[0][1]]) : curve]);
      this.costs.mark(`${name}.now`, [[curve.at(-1)]]);
    }
  }

  /** Make room for the costs so far, and return a function that brings any cost into view. */
  frameCosts(runs) {
    const [{ problem: { leastCost, meanCost, n }, path: [start] }] = runs;
    const most = (key) => Math.max(...runs.map((run) => run[key]));
    const decades = Math.ceil(Math.log10(Math.max(most("rowsRead"), 100 * n)) + 0.05);
    const top = 1.3 * Math.max(start.cost, meanCost) || 1;
    const x = { title: "Rows read (log scale)", type: "log", range: [-0.4, decades], dtick: decades > 6 ? 2 : 1 };
    let y = { title: "Cost", type: "linear", range: [-top / 25, top] };
    let floor = 0;
    if (most("peak") > top) {
      // Only a log scale can show a cost that explodes.
      floor = Math.max(leastCost, top / 1e4) / 2;
      const range = [Math.log10(floor), Math.ceil(Math.log10(2 * most("peak")))];
      y = { title: "Cost (log scale)", type: "log", range, dtick: Math.ceil((range[1] - range[0]) / 4) };
    }
    if (top > 1e14 || top < 1e-12) y.tickformat = ".2~g"; // Plotly's 0.8×10¹⁵ would cover the title.
    if (JSON.stringify([x, y]) !== JSON.stringify([this.costs.x, this.costs.y])) this.costs.frame([], x, y);
    const inView = (cost) => Math.max(cost, floor);
    for (const [mark, cost] of [["best", leastCost], ["mean", meanCost]]) {
      this.costs.mark(mark, [[0.1, 10 ** decades].map((rows) => [rows, inView(cost)])]);
    }
    return inView;
  }
}
