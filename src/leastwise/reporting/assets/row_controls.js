// The controls of Try a row. Each has a `field` and `set(value)`, and calls back with the reader's changes.
"use strict";

const element = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

class LevelControl {
  constructor(column, id, parent, onValue) {
    this.field = element("select", { id, autocomplete: "off" });
    this.field.append(...column.labels.map((text) => new Option(text)));
    this.field.addEventListener("change", () => onValue(this.field.selectedIndex));
    parent.append(this.field);
  }

  set(value) {
    this.field.selectedIndex = value;
  }
}

/** A slider over the range, beside a field that can go past it. A subclass makes the field. */
class RangeControl {
  static #STEPS = 200;

  constructor(column, parent, onValue, field, unit) {
    const [low, high] = column.range;
    const coarse = (high - low) / RangeControl.#STEPS;
    const steps = column.isWhole ? clamp(Math.round((high - low) / unit), 1, RangeControl.#STEPS) : RangeControl.#STEPS;
    Object.assign(this, { column, field, steps });
    this.slider = element("input", { type: "range", min: 0, max: steps, ariaLabel: column.name, disabled: low === high });
    this.slider.addEventListener("input", () => {
      const exact = low + ((high - low) * this.slider.valueAsNumber) / steps;
      const tidy = column.isWhole || column.kind === "date" ? Math.round(exact / unit) * unit : roundTo(exact, coarse / 2);
      onValue(this.slider.valueAsNumber % steps ? clamp(tidy, low, high) : this.slider.valueAsNumber ? high : low);
    });
    parent.append(this.slider);
    parent.appendChild(element("span")).append(field);
    if (!column.hasGaps) return;
    this.gap = element("input", { type: "checkbox", ariaLabel: `${column.name} is missing` });
    this.gap.addEventListener("change", () => onValue(this.gap.checked ? NaN : (this.last ?? low)));
    parent.appendChild(element("label", { className: "tick" })).append(this.gap, " missing");
  }

  set(value) {
    const [low, high] = this.column.range;
    if (this.gap) this.gap.checked = Number.isNaN(value);
    if (Number.isNaN(value)) return this.clear();
    this.last = value;
    this.slider.value = (this.steps * (value - low)) / (high - low) || 0;
    this.slider.ariaValueText = this.constructor.text(this.column, value);
    this.fill(value);
  }

  clear() {
    this.field.value = "";
  }
}

class NumberControl extends RangeControl {
  static text({ origin, isWhole }, value) {
    return isWhole && Number.isInteger(value) ? `${BigInt(origin) + BigInt(value)}`.replace("-", "−") : readable(origin + value, 4);
  }

  constructor(column, id, parent, onValue) {
    super(column, parent, onValue, element("input", { id, type: "number", step: "any" }), 1);
    const step = powerOfTen((column.range[1] - column.range[0] || 1) / 20);
    this.box = new NumberBox(this.field, {
      onValue: (value) => onValue(value - column.origin),
      step: () => (column.isWhole ? Math.max(step, 1) : step),
    });
  }

  /** Up and Down then go on from the last value, or else from the least. */
  clear() {
    this.box.set(this.column.origin + (this.last ?? this.column.range[0]));
    super.clear();
  }

  /** A value is shown short, unless the reader typed it. */
  fill(value) {
    const { origin, range, isWhole } = this.column;
    const isTyped = this.field.valueAsNumber - origin === value;
    if (!isTyped) this.box.set(origin + (isWhole ? value : roundTo(value, (range[1] - range[0] || Math.abs(value)) / 1e5)));
  }
}

/** Its values are microseconds since the day `origin`, in UTC. */
class DateControl extends RangeControl {
  static #DAY = 86_400e6;

  static text({ origin, isWhole }, value) {
    const moment = new Date((origin * DateControl.#DAY + value) / 1000);
    return moment.toISOString().slice(0, isWhole ? 10 : 19).replace("T", " ");
  }

  constructor(column, id, parent, onValue) {
    const field = element("input", { id, type: column.isWhole ? "date" : "datetime-local", step: 1, max: `9999-12-31${column.isWhole ? "" : "T23:59"}` });
    super(column, parent, onValue, field, column.isWhole ? DateControl.#DAY : 1e6);
    field.addEventListener("input", () => {
      if (field.value) onValue(1000 * field.valueAsNumber - column.origin * DateControl.#DAY);
    });
  }

  fill(value) {
    const milliseconds = 1000 * Math.floor((this.column.origin * DateControl.#DAY + value) / 1e6);
    if (this.field.valueAsNumber !== milliseconds) this.field.valueAsNumber = milliseconds;
  }
}

const CONTROLS = { level: LevelControl, number: NumberControl, date: DateControl };
