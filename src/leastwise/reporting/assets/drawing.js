// What every section draws and writes with.
"use strict";

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const STYLE = DATA.style;

/** A number for people to read, and a dash where there is none. */
function readable(value, digits = 5) {
  if (!Number.isFinite(value)) return "–";
  const size = Math.abs(value);
  let text;
  if (size >= 1e12 || (size > 0 && size < 1e-4)) text = value.toExponential(2);
  else if (size >= 1e5) text = Math.round(value).toLocaleString("en-US");
  else if (size >= 10 && digits >= 5) text = value.toLocaleString("en-US", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
  else text = (value + 0).toLocaleString("en-US", { maximumSignificantDigits: Math.min(digits, 4) });
  return text.replaceAll("-", "−");
}

const counted = (count, noun) => `${count.toLocaleString("en-US")} ${noun}${count === 1 ? "" : "s"}`;

/** Fill each element marked data-show="key" inside `parent`. */
function show(parent, texts) {
  for (const [key, text] of Object.entries(texts)) {
    const element = parent.querySelector(`[data-show="${key}"]`);
    if (element.textContent !== text) element.textContent = text;
  }
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

/** Round to a power of ten near `precision`. */
function roundTo(value, precision) {
  const digits = Math.floor(Math.log10(Math.abs(value))) - Math.floor(Math.log10(precision)) + 1;
  return digits < 1 ? 0 : Number(value.toPrecision(Math.min(digits, 17)));
}

function paddedRange(values, padding = 0.06) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const margin = (high - low) * padding || Math.abs(high) / 2 || 1;
  return [low - margin, high + margin];
}

const drawnFigures = new Map(); // By element, so that each can be drawn again at another size.

/** Draw a figure at the size that CSS gives its element, now and whenever that changes. */
function draw(element, figure) {
  if (!drawnFigures.has(element)) resizes.observe(element);
  drawnFigures.set(element, figure);
  const { data, layout } = structuredClone(figure);
  // Fixed axes leave a finger free to scroll the page.
  layout.dragmode = false;
  for (const axis of ["xaxis", "yaxis"]) layout[axis] = { ...layout[axis], fixedrange: true };
  if (element.clientWidth) {
    fitLabels(element, data, layout);
    Object.assign(layout, { width: element.clientWidth, height: element.clientHeight });
  }
  return Plotly.react(element, data, layout, { displayModeBar: false });
}

function redrawResized() {
  for (const [element, figure] of drawnFigures) {
    const { clientWidth, clientHeight, layout } = element;
    if (clientWidth && (clientWidth !== layout?.width || clientHeight !== layout.height)) draw(element, figure);
  }
}

// A redraw may change its element's height, which an observer must not do in its own turn.
const resizes = new ResizeObserver(() => requestAnimationFrame(redrawResized));
// Paper has a width of its own, and no frame is drawn before it is printed.
matchMedia("print").addEventListener("change", redrawResized);
