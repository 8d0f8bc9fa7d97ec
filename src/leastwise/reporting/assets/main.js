// Bring the page to life, from the top down.
"use strict";

startPage([
  DATA.packed.effects && startEffects,
  DATA.packed.model && startTrying,
  startCoefficients,
  DATA.ridge && startRidge,
  DATA.playground && startPlayground,
]);
