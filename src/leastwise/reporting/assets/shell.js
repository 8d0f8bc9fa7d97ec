// What every page does once it has loaded.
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

/** Draw the fixed figures, and then start each section that the page has. */
async function startPage(sections) {
  explainTerms();
  linkSections();
  openCutLists(document.querySelector("main"));
  document.querySelectorAll(".searchable").forEach(startTable);
  const figures = [...document.querySelectorAll("[data-figure]")];
  const drawings = figures.map((element) => () => draw(element, DATA.figures[element.dataset.figure]));
  for (const task of [...drawings, ...sections.filter(Boolean)]) {
    await task();
    await new Promise((resume) => setTimeout(resume)); // Let the reader scroll meanwhile.
  }
  document.body.dataset.ready = "true";
}
