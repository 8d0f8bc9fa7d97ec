// A list that ends in "and 63 more" opens.
"use strict";

/** A list as it was cut, whose last words are a button that shows the whole of it. */
function openingList(cut, whole) {
  const [, start, more] = cut.match(/^(.*? )([\d,]+ more)$/s);
  const [list, items, button] = ["span", "span", "button"].map((tag) => document.createElement(tag));
  const set = (isOpen) => {
    items.textContent = isOpen ? `${whole} ` : start;
    button.textContent = isOpen ? "(fewer)" : more;
    button.ariaExpanded = isOpen;
    openCutLists(items);
  };
  button.className = "more";
  button.addEventListener("click", () => set(button.ariaExpanded === "false"));
  list.append(items, button);
  set(false);
  return list;
}

/** Let each cut list in `parent` open. A list's items may be lists too. */
function openCutLists(parent) {
  // A list comes before any that is one of its items.
  const cuts = Object.keys(DATA.cutLists ?? {}).sort((a, b) => b.length - a.length);
  const texts = document.createTreeWalker(parent, NodeFilter.SHOW_TEXT);
  while (cuts.length && texts.nextNode()) {
    const text = texts.currentNode;
    const cut = text.data.includes(" more") && cuts.find((each) => text.data.includes(each));
    if (!cut) continue;
    const found = text.splitText(text.data.indexOf(cut));
    found.splitText(cut.length);
    found.replaceWith(openingList(cut, DATA.cutLists[cut]));
    texts.currentNode = text.previousSibling ?? text.parentNode; // What came before may hold another.
  }
}
