// The ridge card: a slider for the penalty.
"use strict";

function startRidge() {
  const { bars, tradeOff } = DATA.figures;
  const { x: norms, y: errors, customdata: alphas } = tradeOff.data[0];
  const range = (bars.layout.xaxis.range = paddedRange([0, ...DATA.ridge.flat()]));
  // For the values, which stand in a column.
  const widths = range.map((end) => textWidth(readable(end, 3), 11) + 8);
  bars.layout.margin = { ...bars.layout.margin, r: Math.max(62, ...widths) };
  const slider = byId("ridge-slider");
  const update = () => {
    const at = slider.valueAsNumber;
    const shrunk = { ...bars.data[0], x: DATA.ridge[at], marker: { color: STYLE.blue } };
    const marker = { color: STYLE.orange, size: 14 };
    const here = { type: "scatter", mode: "markers", x: [norms[at]], y: [errors[at]], marker, hoverinfo: "skip" };
    const annotations = DATA.ridge[at].map((value, y) => ({
      text: readable(value, 3), y, xref: "paper", x: 1, xanchor: "left", showarrow: false, font: { size: 11 },
    }));
    draw(byId("ridge-bars"), { data: [...bars.data, shrunk], layout: { ...bars.layout, annotations, barmode: "overlay" } });
    draw(byId("ridge-curve"), { data: [...tradeOff.data, here], layout: tradeOff.layout });
    const alpha = readable(alphas[at], 3);
    show(byId("ridge"), { alpha, norm: readable(norms[at]), rmse: readable(errors[at]) });
    slider.setAttribute("aria-valuetext", alpha);
  };
  slider.addEventListener("input", update);
  update();
}
