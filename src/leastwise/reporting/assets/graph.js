// Evaluates the graph of a prediction. nodes.py says what each operation means; NaN is a gap.
"use strict";

const orGap = (value) => value ?? NaN;

class Graph {
  static #operations = (() => {
    const holds = (value) => value === 1;
    const strict = (operation) => (a, b) => (Number.isNaN(a) || Number.isNaN(b) ? NaN : +operation(a, b));
    const tidy = (text) => text.normalize().trim().replace(/\s+/g, " ");
    const elementary = ["max", "min", "abs", "floor", "sqrt", "exp", "log", "log1p", "log2", "log10"];
    return {
      ...Object.fromEntries(elementary.map((name) => [name, Math[name]])),
      "+": (...parts) => parts.reduce((a, b) => a + b),
      "*": (...parts) => parts.reduce((a, b) => a * b),
      "-": (a, b) => a - b,
      "/": (a, b) => a / b,
      "^": strict((a, b) => a ** b),
      "<": strict((a, b) => a < b),
      "<=": strict((a, b) => a <= b),
      "==": strict((a, b) => a === b),
      "!=": strict((a, b) => a !== b),
      bounded: (x, limit) => (Math.abs(x) < limit ? x : NaN),
      unless: (x, code) => (x === code ? NaN : x),
      fill: (x, other) => (Number.isNaN(x) ? other : x),
      missing: (x) => +Number.isNaN(x),
      any: (...conditions) => +conditions.some(holds),
      all: (...conditions) => +conditions.every(holds),
      not: (condition) => +!holds(condition),
      same: (a, b) => +(a === b),
      alike: (a, b) => +(tidy(a) === tidy(b)),
      cases: (...parts) => {
        const first = parts.findIndex((part, i) => i % 2 === 0 && i < parts.length - 1 && holds(part));
        return parts.at(first < 0 ? -1 : first + 1);
      },
    };
  })();

  static #calendarPart(part, timeZone = "UTC") {
    const options = { timeZone, hourCycle: "h23", [part]: part === "weekday" ? "short" : "numeric" };
    const format = new Intl.DateTimeFormat("en-US", options);
    const weekdays = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
    return (seconds) => {
      const moment = new Date(1000 * seconds);
      if (Number.isNaN(+moment)) return NaN;
      return part === "weekday" ? 1 + weekdays.indexOf(format.format(moment)) : parseInt(format.format(moment));
    };
  }

  #function(kind, table, otherwise) {
    if (kind === "input") return () => this.cells[table];
    if (kind === "level") {
      const codes = new Map(table.map(([cell, code]) => [orGap(cell), code]));
      return (cell) => codes.get(cell) ?? otherwise;
    }
    if (kind === "lookup") {
      const values = new Map(table.map(([codes, value]) => [codes.join(), orGap(value)]));
      return (...codes) => values.get(codes.join()) ?? orGap(otherwise);
    }
    return Graph.#operations[kind] ?? Graph.#calendarPart(kind, table);
  }

  constructor(entries) {
    this.steps = entries.map(([kind, operands, ...parts]) => [this.#function(kind, ...parts), operands]);
  }

  /** Returns a function from an operand to its value in this row. */
  evaluate(cells) {
    const values = [];
    const valueOf = (operand) => (Array.isArray(operand) ? orGap(operand[0]) : values[operand]);
    this.cells = cells;
    for (const [apply, operands] of this.steps) values.push(apply(...operands.map(valueOf)));
    return valueOf;
  }
}
