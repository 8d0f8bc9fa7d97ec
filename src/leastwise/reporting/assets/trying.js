// Try a row.
"use strict";

class RowTrial {
  static #AT_FIRST = 10;

  constructor(section, model, rows) {
    Object.assign(this, { section, model, rows, calculator: new Calculator(model), entries: [] });
    this.starts = byId("start-row");
    const marked = element("optgroup", { label: "Rows marked in the figures" });
    marked.append(...rows.labels.slice(0, rows.marked).map((text, row) => new Option(text, row)));
    if (rows.marked) this.starts.append(marked);
    this.clicked = new Option();
    this.starts.addEventListener("change", () => this.start());
    byId("reset-row").addEventListener("click", () => this.start());
    byId("more-controls").addEventListener("click", () => {
      const first = this.entries.length;
      this.#addControls(model.columns.length);
      this.#update();
      this.entries[first].control.field.focus({ preventScroll: true });
    });
    this.#followClicks();
    this.#addControls(model.columns.length > RowTrial.#AT_FIRST + 2 ? RowTrial.#AT_FIRST : model.columns.length);
    this.start();
  }

  /** From the row that is chosen. */
  start() {
    const row = this.starts.value;
    const value = ({ typical }, i) => orGap(row ? this.rows.values[i][row] : typical);
    this.values = this.model.columns.map(value);
    this.#update(row ? `Its actual value is ${readable(orGap(this.rows.actual[row]))}.` : "");
  }

  #followClicks() {
    const notice = byId("row-notice");
    const go = notice.querySelector("button");
    addEventListener("rowclick", ({ detail: [place] }) => {
      const row = this.rows.places.indexOf(place);
      if (row >= this.rows.marked) this.starts.append(Object.assign(this.clicked, { text: this.rows.labels[row], value: row }));
      if (row >= 0) {
        this.starts.value = row;
        this.start();
      }
      show(notice, { notice: row < 0 ? "This row cannot be tried on the page." : this.rows.labels[row] });
      [notice.hidden, go.hidden] = [false, row < 0];
      clearTimeout(this.noticeTimer);
      this.noticeTimer = setTimeout(() => (notice.hidden = true), 10_000);
    });
    go.addEventListener("click", () => {
      notice.hidden = true;
      this.section.scrollIntoView();
      this.section.focus({ preventScroll: true });
    });
  }

  #addControls(count) {
    for (let i = this.entries.length; i < count; i++) {
      const column = this.model.columns[i];
      const entry = byId("row-controls").appendChild(byId("row-control").content.firstElementChild.cloneNode(true));
      const control = new CONTROLS[column.kind](column, `column-${i}`, entry.querySelector(".control"), (value) => {
        this.values[i] = value;
        this.#update(this.starts.value && "With your changes.");
      });
      const textContent = column.isZoned ? `${column.name} (UTC)` : column.name;
      Object.assign(entry.querySelector("label"), { htmlFor: control.field.id, textContent });
      this.entries.push({ entry, control });
    }
    byId("more-controls").hidden = count === this.model.columns.length;
  }

  #update(origin = this.origin) {
    const answer = this.calculator.answer(this.values);
    const { prediction, average, contributions, bounds } = answer;
    const outside = this.model.columns.map(({ range }, i) => range && (this.values[i] < range[0] || this.values[i] > range[1]));
    const longest = Math.max(...contributions.map(Math.abs)) || 1;
    const amount = this.#writer(answer);
    const signed = (value) => (value > 0 && amount(value) !== "0" ? "+" : "") + amount(value);
    for (const [i, { entry, control }] of this.entries.entries()) {
      control.set(this.values[i]);
      entry.classList.toggle("outside", Boolean(outside[i]));
      entry.querySelector("b").textContent = signed(contributions[i]);
      const bar = entry.querySelector("i");
      bar.classList.toggle("down", contributions[i] < 0);
      bar.style.width = `${(50 * Math.abs(contributions[i] ?? 0)) / longest}%`;
    }
    const others = this.model.columns.length + this.model.fixed.length - this.entries.length;
    byId("other-columns").hidden = !others;
    show(this.section, {
      origin: (this.origin = origin),
      prediction: amount(prediction),
      total: amount(prediction),
      average: amount(average),
      others: counted(others, "other column"),
      rest: signed(prediction - average - sumOf(contributions.slice(0, this.entries.length))),
      caution: this.#cautions(answer, this.model.columns.filter((_, i) => outside[i])).join(" "),
      ...(this.model.interval && { interval: Number.isFinite(bounds[0]) ? bounds.map(amount).join(" to ") : "–" }),
    });
  }

  /** Writes every amount to the same decimal place, so that they can be added up by eye. */
  #writer({ prediction, contributions }) {
    const size = Math.max(...contributions.map(Math.abs), this.model.spread, Math.abs(prediction) / 1e9);
    const digits = Math.max(3 - Math.floor(Math.log10(size)), 0);
    if (!(digits <= 10 && size < 1e12)) return (value) => readable(value);
    const options = { minimumFractionDigits: digits, maximumFractionDigits: digits };
    return (value) => (Math.abs(value) < 0.5 * 10 ** -digits ? "0" : value.toLocaleString("en-US", options).replace("-", "−"));
  }

  #cautions({ reason, bounds }, outside) {
    const stretches = outside.map((column) => {
      const [low, high] = column.range.map((end) => CONTROLS[column.kind].text(column, end));
      const range = column.isTrainingRange ? "its training range" : "the sampled rows’ range";
      return `${column.name} is outside ${range} of ${low} to ${high}.`;
    });
    if (reason) return [`No prediction: ${reason}.`, ...stretches];
    const isUnbounded = bounds.length && !Number.isFinite(bounds[0]);
    return [
      ...stretches,
      ...(stretches.length ? ["The prediction is a stretch."] : []),
      ...(isUnbounded ? ["No interval: the data says nothing of the error for such a mix of values."] : []),
    ];
  }
}

async function startTrying() {
  const none = { places: [], labels: [], marked: 0 };
  const [model, rows] = await Promise.all([unpack(DATA.packed.model), DATA.packed.rows ? unpack(DATA.packed.rows) : none]);
  new RowTrial(byId("try"), model, rows);
  for (const plot of document.querySelectorAll("#fit .js-plotly-plot")) announceClicks(plot);
}
