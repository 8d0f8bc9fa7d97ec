// What "Fit it by hand" and "Watch it learn" share: one choice of feature, and its rows.
"use strict";

const LINE_PARTS = ["slope", "intercept"];

/** The moment that is this many days after the start of 1970, to the millisecond. */
const isoDate = (days) => new Date(Math.round(days * 864e5)).toISOString().slice(0, -1);

const RAW_DATE_UNITS = "The slope is per day, and the intercept is the line’s height on 1970-01-01.";

function standardisedDateUnits({ meanX, varX }) {
  return `The slope is per ${readable(Math.sqrt(varX), 3)} days, one standard deviation, and the intercept is`
    + ` the line’s height at the average date, ${isoDate(meanX).split("T")[0]}.`;
}

/** The problem of predicting the target from one feature, whose values arrive packed. */
function problemFor(feature) {
  const valuesOf = ({ origin, scale, counts }) => counts.map((count) => origin + count / scale);
  return new Simulator.Problem(valuesOf(feature.x), valuesOf(DATA.playground.y));
}

function startPlayground() {
  const sections = [new ByHand(byId("hand")), new Learning(byId("learn"))];
  const pickers = document.querySelectorAll("select.feature");
  const choose = (index) => {
    for (const picker of pickers) picker.selectedIndex = index;
    for (const section of sections) section.load(DATA.playground.features[index]);
  };
  // The names are written into the page once, since there may be thousands.
  pickers[1].append(...[...pickers[0].options].map((option) => option.cloneNode(true)));
  for (const picker of pickers) picker.addEventListener("change", () => choose(picker.selectedIndex));
  choose(0);
}
