// Bring the page to life, from the top down.
"use strict";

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

startPage([
  startCoefficients,
  DATA.ridge && startRidge,
  DATA.playground && startPlayground,
]);
