// A table that can be searched and sorted.
"use strict";

/** Bring to life the `searchable` macro's box, whose table's headings are its `sorter`s. */
function startTable(box) {
  const body = box.querySelector("tbody");
  const rows = [...body.rows];
  const search = box.querySelector("input[type=search]");
  search.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    for (const row of rows) {
      const name = row.cells[0].textContent.toLowerCase();
      row.hidden = !words.every((word) => name.includes(word));
    }
    const [found, all] = [rows.filter((row) => !row.hidden), rows].map(({ length }) => length.toLocaleString("en-US"));
    show(box, { found: words.length ? `${found} of ${all} match` : "" });
  });

  const headings = [...box.querySelectorAll("thead th:has(button)")];
  for (const heading of headings) {
    heading.querySelector("button").addEventListener("click", () => {
      const isText = heading.cellIndex === 0;
      const ascending = heading.ariaSort ? heading.ariaSort === "descending" : isText;
      for (const each of headings) each.ariaSort = null;
      heading.ariaSort = ascending ? "ascending" : "descending";
      body.append(...sortedRows(rows, heading.cellIndex, isText, ascending ? 1 : -1));
    });
  }
}

/** By a cell's text, or by the number that it starts with. Blanks come last. */
function sortedRows(rows, column, isText, sign) {
  const numberIn = ({ textContent }) => parseFloat(textContent.replaceAll(",", "").replaceAll("−", "-"));
  const keyed = rows.map((row) => [isText ? row.cells[column].textContent : numberIn(row.cells[column]), row]);
  const byText = new Intl.Collator("en", { numeric: true }).compare;
  keyed.sort(([a], [b]) => (isText ? sign * byText(a, b) : isNaN(a) - isNaN(b) || sign * (a - b) || 0));
  return keyed.map(([, row]) => row);
}
