// The chart of the coefficients.
"use strict";

function startCoefficients() {
  const choice = byId("coefficient-scale");
  const update = () => draw(byId("coefficients-plot"), DATA.figures[choice.querySelector(":checked").value]);
  choice.addEventListener("change", update);
  update();
}
