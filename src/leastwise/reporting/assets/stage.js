// The figures of the two sections in which a line moves.
"use strict";

/**
 * A Plotly figure with moving marks on top. Plotly draws what stays still; each moving mark is
 * one SVG path, since redrawing the figures for every frame would be far too slow.
 */
class Stage {
  static SIZE = 1000;

  constructor(element) {
    this.plot = element.querySelector(".plot");
    this.marks = element.querySelector(".marks");
    this.marks.setAttribute("viewBox", `0 0 ${Stage.SIZE} ${Stage.SIZE}`);
  }

  /** Draw the still part. Each axis has a `title` and a `range`, and any other Plotly setting. */
  frame(data, x, y) {
    Object.assign(this, { x, y });
    const { r, t } = STYLE.layout.margin;
    // The farther a range is from zero, the more digits its ticks need.
    const digits = Math.log10(Math.abs(y.range[1] / (y.range[1] - y.range[0])));
    const l = STYLE.layout.margin.l + 7 * clamp(Math.ceil(digits - 1.5), 0, 10);
    const b = STYLE.layout.margin.b + (x.type === "date" ? 14 : 0); // A date's label may take two lines.
    const [width, height] = [`calc(100% - ${l + r}px)`, `calc(100% - ${t + b}px)`];
    Object.assign(this.marks.style, { left: `${l}px`, top: `${t}px`, width, height });
    const axis = (own) => ({ ...STYLE.axis, nticks: 6, ...own, title: { ...STYLE.axis.title, text: own.title } });
    draw(this.plot, { data, layout: { ...STYLE.layout, margin: { l, r, t, b }, xaxis: axis(x), yaxis: axis(y) } });
  }

  /** Draw one mark as strokes, each a list of [x, y]. A stroke of one point is a dot. */
  mark(name, strokes) {
    const share = (value, { range: [low, high], type }) =>
      ((type === "log" ? Math.log10(value) : value) - low) / (high - low);
    const place = ([x, y]) => {
      const [across, up] = [share(x, this.x), 1 - share(y, this.y)];
      // Browsers drop a path that runs too far off, so shorten it without turning it.
      const scale = Stage.SIZE / Math.max(1, Math.abs(across) / 1e3, Math.abs(up) / 1e3);
      return `${(across * scale).toFixed(1)} ${(up * scale).toFixed(1)}`;
    };
    const path = strokes.map((points) => `M${points.map(place).join("L")}h0.001`).join("");
    this.marks.querySelector(`.${name}`).setAttribute("d", path);
  }

  /** Draw the part of a fitted line that is in view. */
  markLine(name, { slope, intercept }) {
    const crossings = slope ? this.y.range.map((y) => (y - intercept) / slope) : this.x.range;
    const from = Math.max(this.x.range[0], Math.min(...crossings));
    const to = Math.min(this.x.range[1], Math.max(...crossings));
    this.mark(name, from > to ? [] : [[from, to].map((x) => [x, slope * x + intercept])]);
  }

  /** Frame the rows of a problem as dots. A date's axis shows dates, whatever the problem's scale. */
  frameRows({ x, y, n, meanX, varX }, feature, yRange, size) {
    const days = feature.isDate ? problemFor(feature).x : null;
    // Plotly's calendar holds only the years 0 to 9999.
    const padding = days && paddedRange(days).some((day) => !/^\d/.test(isoDate(day))) ? 0 : 0.06;
    const range = paddedRange(x, padding);
    const axis = days
      ? { type: "date", range: paddedRange(days, padding).map(isoDate) }
      : { type: "linear", range, nticks: meanX ** 2 > 1e7 * varX ? 3 : 6 };
    const marker = { color: STYLE.grey, opacity: 0.6, size: n > 50 ? size : size + 3 };
    const hovertemplate = `%{x${days ? "" : ":,.6~g"}}, %{y:,.6~g}<extra></extra>`;
    this.frame(
      [{ type: "scatter", mode: "markers", x: days?.map(isoDate) ?? x, y, marker, hovertemplate }],
      { title: feature.label, ...axis },
      { title: DATA.playground.target, range: yRange },
    );
    this.x = { range }; // The marks are placed by number.
  }

  onClick(callback) {
    this.marks.addEventListener("click", ({ clientX, clientY }) => {
      const box = this.marks.getBoundingClientRect();
      const at = (share, { range: [low, high] }) => roundTo(low + share * (high - low), (high - low) / 300);
      callback(at((clientX - box.left) / box.width, this.x), at((box.bottom - clientY) / box.height, this.y));
    });
  }
}
