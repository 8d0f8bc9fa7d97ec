// Bring the page to life, from the top down.
"use strict";

function explainTerms() {
  const tip = byId("tip");
  let open = null;
  const place = (term) => {
    open = term;
    tip.hidden = !term;
    if (!term) return;
    tip.textContent = byId(term.getAttribute("aria-describedby")).textContent;
    const box = term.getBoundingClientRect();
    const room = document.documentElement.clientWidth - tip.offsetWidth - 8;
    const below = box.bottom + tip.offsetHeight + 16 < innerHeight;
    tip.style.left = `${Math.max(8, Math.min(box.left, room))}px`;
    tip.style.top = `${below ? box.bottom + 8 : box.top - tip.offsetHeight - 8}px`;
  };
  for (const term of document.querySelectorAll(".term")) {
    for (const event of ["mouseenter", "focus"]) term.addEventListener(event, () => place(term));
    for (const event of ["mouseleave", "blur"]) term.addEventListener(event, () => place(null));
  }
  addEventListener("scroll", () => place(open), { passive: true });
  addEventListener("keydown", ({ key }) => key === "Escape" && place(null));
}

function linkSections() {
  // In a notebook's frame, following "#fit" would load the notebook itself.
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const section = byId(link.getAttribute("href").slice(1));
      section.scrollIntoView();
      section.focus({ preventScroll: true });
    });
  }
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

(async () => {
  explainTerms();
  linkSections();
  const figures = [...document.querySelectorAll("[data-figure]")];
  const tasks = [
    ...figures.map((element) => () => draw(element, DATA.figures[element.dataset.figure])),
    startCoefficients,
    DATA.ridge && startRidge,
    DATA.playground && startPlayground,
  ];
  for (const task of tasks.filter(Boolean)) {
    task();
    await new Promise((resume) => setTimeout(resume)); // Let the reader scroll meanwhile.
  }
  document.body.dataset.ready = "true";
})();
