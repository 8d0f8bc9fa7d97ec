// What "Fit it by hand" and "Watch it learn" share: one choice of feature, and its rows.
"use strict";

/** The problem of predicting the target from one feature, whose values arrive packed. */
function problemFor(feature) {
  const unpack = ({ origin, scale, counts }) => counts.map((count) => origin + count / scale);
  return new Simulator.Problem(unpack(feature.x), unpack(DATA.playground.y));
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
