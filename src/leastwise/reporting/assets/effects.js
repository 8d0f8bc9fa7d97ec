// What each feature does. A figure is drawn only as it comes into view.
"use strict";

/** The value that by_column.py packed as this text. */
function unpack(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"))).json();
}

class Effects {
  static AT_A_TIME = 6;

  constructor(section, effects) {
    this.effects = effects;
    this.grid = section.querySelector(".effects");
    this.cards = new Map(); // by the effect's place
    this.undrawn = new Map(); // from a plot to its figure
    const drawSeen = (entries) => entries.forEach((entry) => entry.isIntersecting && this.#draw(entry.target));
    this.watcher = new IntersectionObserver(drawSeen, { rootMargin: "300px" });
    addEventListener("beforeprint", () => [...this.undrawn.keys()].forEach((plot) => this.#draw(plot)));

    const picker = byId("effect-picker");
    picker.hidden = effects.length <= Effects.AT_A_TIME;
    const places = [...effects.keys()].sort((a, b) => effects[a].name.localeCompare(effects[b].name, "en", { numeric: true }));
    picker.append(...places.map((place) => new Option(effects[place].name, place)));
    picker.addEventListener("change", () => picker.selectedIndex && this.#pick(+picker.value));
    byId("more-effects").addEventListener("click", () => this.#showMore()[0].focus({ preventScroll: true }));
    this.#showMore();
  }

  /** It comes first, just under the picker. */
  #pick(place) {
    this.grid.prepend(this.cards.get(place) ?? this.#newCard(place));
    this.#countRest();
  }

  #showMore() {
    const next = [...this.effects.keys()].filter((place) => !this.cards.has(place));
    const cards = next.slice(0, Effects.AT_A_TIME).map((place) => this.#newCard(place));
    this.grid.append(...cards);
    this.#countRest();
    return cards;
  }

  #countRest() {
    const [button, rest] = [byId("more-effects"), this.effects.length - this.cards.size];
    button.hidden = !rest;
    button.textContent = rest > Effects.AT_A_TIME ? `Show ${Effects.AT_A_TIME} more of ${rest}` : `Show ${rest} more`;
  }

  #newCard(place) {
    const { name, caption, figure } = this.effects[place];
    const card = byId("effect-card").content.firstElementChild.cloneNode(true);
    const plot = card.querySelector(".plot");
    const { height, ...layout } = figure.layout;
    show(card, { name, caption });
    plot.setAttribute("aria-label", `The prediction along ${name}`);
    if (height) plot.style.setProperty("--height", `${height}px`);
    this.undrawn.set(plot, { ...figure, layout });
    this.watcher.observe(plot);
    this.cards.set(place, card);
    return card;
  }

  #draw(plot) {
    if (!this.undrawn.has(plot)) return;
    draw(plot, this.undrawn.get(plot));
    this.undrawn.delete(plot);
    this.watcher.unobserve(plot);
    announceClicks(plot);
  }
}

/** Tell the page of each click on a row's dot, whose `customdata` begins with its place among the drawn rows. */
function announceClicks(plot) {
  plot.on("plotly_click", ({ points: [{ customdata }] }) => {
    if (Array.isArray(customdata)) dispatchEvent(new CustomEvent("rowclick", { detail: customdata }));
  });
}

async function startEffects() {
  new Effects(byId("effects"), await unpack(DATA.packed.effects));
}
