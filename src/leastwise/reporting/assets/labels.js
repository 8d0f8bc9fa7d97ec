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

/** Wrap the names of a figure's rows, making its element tall enough, and then the axes' titles. */
function fitLabels(element, { xaxis, yaxis, margin, font }) {
  let left = margin.l;
  if (yaxis.automargin && yaxis.ticktext?.length) {
    const names = yaxis.ticktext.map((name) => wrapped(`${name}`, 0.4 * element.clientWidth, font.size));
    const rowHeight = 1.3 * font.size * Math.max(...names.map((lines) => lines.length)) + 6;
    element.style.minHeight = `${Math.ceil(names.length * rowHeight) + 100}px`;
    yaxis.ticktext = names.map((lines) => lines.join("<br>"));
    left = Math.max(left, ...names.flat().map((line) => textWidth(line, font.size)));
  }
  // A title is centred on its axis, so the wider margin is of no use to it.
  for (const [{ title, automargin }, room] of [
    [xaxis, element.clientWidth - left - 16],
    [yaxis, element.clientHeight - margin.b - (yaxis.automargin ? 24 : 0)],
  ]) {
    if (!title?.text) continue;
    const size = title.font?.size ?? font.size;
    title.text = automargin ? wrapped(title.text, room, size).join("<br>") : abridged(title.text, room, size);
  }
}
