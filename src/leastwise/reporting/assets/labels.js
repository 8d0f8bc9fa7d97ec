// Fitting a figure's labels to its size. They are Plotly's markup: entities, and <br> between lines.
"use strict";

const ruler = document.createElement("canvas").getContext("2d");
const CHARACTER = /&#?\w+;|./gsu;
const WORD = /(?:&#?\w+;|[^ _=:/…-])+[ _=:/…-]*|[ _=:/…-]+/gu;

function textWidth(text, size) {
  ruler.font = `${size}px ${STYLE.layout.font.family}`;
  return ruler.measureText(text.trimEnd().replace(/&#?\w+;/g, "%")).width;
}

/** The text in lines that fit the room, broken between words where it can be. */
function wrapped(text, room, size) {
  const fits = (line) => textWidth(line, size) <= room;
  return text.split("<br>").flatMap((paragraph) => {
    const lines = [""];
    for (const word of paragraph.match(WORD) ?? []) {
      for (const piece of fits(word) ? [word] : word.match(CHARACTER)) {
        if (fits(lines.at(-1) + piece)) lines[lines.length - 1] += piece;
        else lines.push(piece);
      }
    }
    return lines;
  });
}

/** The text on one line that fits the room, without as much of its middle as that takes. */
function abridged(text, room, size) {
  const characters = text.match(CHARACTER);
  for (let kept = characters.length >> 1; kept > 1 && textWidth(text, size) > room; kept--) {
    text = [...characters.slice(0, kept), "…", ...characters.slice(1 - kept)].join("");
  }
  return text;
}

/** Wrap the names of a figure's rows, making its element tall enough. Then fit the legend, dates and titles. */
function fitLabels(element, traces, { xaxis, yaxis, margin, font, showlegend }) {
  let left = margin.l;
  if (yaxis.automargin && yaxis.ticktext?.length) {
    const names = yaxis.ticktext.map((name) => wrapped(`${name}`, 0.4 * element.clientWidth, font.size));
    const rowHeight = 1.3 * font.size * Math.max(...names.map((lines) => lines.length)) + 6;
    element.style.minHeight = `${Math.ceil(names.length * rowHeight) + 100}px`;
    yaxis.ticktext = names.map((lines) => lines.join("<br>"));
    left = Math.max(left, ...names.flat().map((line) => textWidth(line, font.size)));
  }
  const across = element.clientWidth - left - 16;
  for (const trace of showlegend ? traces : []) trace.name = wrapped(trace.name, across - 64, font.size).join("<br>");
  // Plotly's own count of ticks is for numbers, which are shorter.
  if (xaxis.type === "date") Object.assign(xaxis, { nticks: Math.min(Math.floor(across / 56), 10), tickangle: 0 });
  // A title is centred on its axis, so the wider margin is of no use to it.
  for (const [{ title, automargin }, room] of [
    [xaxis, across],
    [yaxis, element.clientHeight - margin.b - (yaxis.automargin ? 24 : 0)],
  ]) {
    if (!title?.text) continue;
    const size = title.font?.size ?? font.size;
    title.text = automargin ? wrapped(title.text, room, size).join("<br>") : abridged(title.text, room, size);
  }
}
