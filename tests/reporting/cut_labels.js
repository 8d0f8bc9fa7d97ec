// Each label, table cell and reading on the page that cannot be read whole.
() => {
  const faults = [];
  const all = (selector, parent = document) =>
    [...parent.querySelectorAll(selector)].filter((each) =>
      each.checkVisibility({ opacityProperty: true, visibilityProperty: true }) && each.getBoundingClientRect().width);
  const report = (element, fault) => faults.push(`#${element.closest("main [id]").id}: "${element.textContent}" ${fault}`);
  const sticksOut = (box, room) => box.left < room.left - 1 || box.right > room.right + 1;
  const leaves = (box, room) => sticksOut(box, room) || box.top < room.top - 2 || box.bottom > room.bottom + 2;
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;

  for (const plot of all(".js-plotly-plot")) {
    const room = plot.getBoundingClientRect();
    if (leaves(plot.querySelector(".main-svg").getBoundingClientRect(), room)) report(plot, "is larger than its place");
    for (const text of all("text:not(.hoverlayer *)", plot)) {
      const box = text.getBoundingClientRect();
      const clip = text.closest(".overplot [clip-path], .subplot [clip-path], .legend [clip-path]");
      const frame = clip && (clip.closest(".legend")?.querySelector(".bg") ?? plot.querySelector(".nsewdrag"));
      if (leaves(box, room)) report(text, "leaves its figure");
      else if (frame && sticksOut(box, frame.getBoundingClientRect())) report(text, "is clipped");
    }
    for (const ticks of [all(".xtick text:not([transform*=rotate])", plot), all(".ytick text", plot)]) {
      ticks.slice(1).forEach((tick, before) => {
        if (overlap(tick.getBoundingClientRect(), ticks[before].getBoundingClientRect())) report(tick, "covers its neighbour");
        if (/^\d\d:\d\d$/.test(tick.textContent)) return; // Each day has its noon.
        if (ticks.slice(0, before + 1).some((other) => other.textContent === tick.textContent)) report(tick, "is there twice");
      });
    }
    for (const title of all(".ytitle", plot)) {
      if (all(".ytick text", plot).some((tick) => overlap(tick.getBoundingClientRect(), title.getBoundingClientRect()))) report(title, "is covered");
    }
  }

  const contents = document.createRange();
  for (const cell of all("th, td, dt, dd")) {
    contents.selectNodeContents(cell);
    const room = cell.closest(".scroll, .card, section").getBoundingClientRect();
    if (cell.textContent && sticksOut(contents.getBoundingClientRect(), room)) report(cell, "is cut");
    if (!/^(\w{1,12}|[−+\d,.e%]+)$/.test(cell.textContent.trim())) continue;
    contents.selectNode(document.createTreeWalker(cell, NodeFilter.SHOW_TEXT).nextNode());
    if (contents.getClientRects().length > 1) report(cell, "is broken");
  }
  return faults;
}
