// Bring the page to life, from the top down.
"use strict";

startPage([
  startCoefficients,
  DATA.ridge && startRidge,
  DATA.playground && startPlayground,
]);
