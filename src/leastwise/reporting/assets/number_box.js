// A box in which the reader types a number.
"use strict";

/** It says what is wrong with an entry that cannot be used, and Up and Down move it by a step to scale. */
class NumberBox {
  /**
   * `onValue` gets each usable entry, and `onComplaint` hears of the others. `complaint(value)`
   * says why a number will not do, or is empty. `step(value, direction)` is the size of one press.
   */
  constructor(input, { onValue, step, complaint = () => "", onComplaint = () => {} }) {
    this.input = input;
    this.message = Object.assign(document.createElement("p"), { className: "complaint", id: `${input.id}-complaint` });
    this.message.setAttribute("role", "alert");
    input.parentElement.after(this.message);
    input.setAttribute("aria-describedby", this.message.id);
    input.classList.add("number-box");

    const read = () => {
      const value = input.valueAsNumber;
      if (Number.isNaN(value)) this.complain("Type a number.");
      else this.complain(Math.abs(value) < 1e100 ? complaint(value) : "That number is too large.");
      if (this.complaint) onComplaint(this.complaint);
      else onValue((this.value = value));
    };
    input.addEventListener("input", read);
    input.addEventListener("keydown", (event) => {
      const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      const size = step(this.value, direction);
      this.set(roundTo(this.value + direction * size, size / 1e6));
      read();
    });
  }

  get complaint() { return this.message.textContent; }

  complain(text) {
    if (this.complaint !== text) this.message.textContent = text;
    this.input.setAttribute("aria-invalid", Boolean(text));
  }

  /** Show a number, unless the box says as much already and may be half typed. */
  set(value) {
    this.value = value;
    if (this.input.valueAsNumber !== value) {
      const isLong = value !== 0 && (Math.abs(value) < 1e-4 || (Math.abs(value) >= 1e11 && value % 1e6 === 0));
      this.input.value = isLong ? value.toExponential() : value;
    }
    this.complain("");
  }
}

/** The largest power of ten that is no more than `size`. */
const powerOfTen = (size) => Number(`1e${size.toExponential().split("e")[1]}`);
