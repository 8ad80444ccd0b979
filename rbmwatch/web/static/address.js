// What is being looked at lives in the address, and the place on the page in the browser's history. So a link, a
// reload and Back all give the same view.

import { h } from "./dom.js";

const read = () => new URLSearchParams(location.hash.slice(1));

export const address = {
  has: (name) => read().has(name),
  text: (name) => read().get(name) ?? "",
  // Addresses get edited and cut short. What is no usable number counts as absent.
  number(name) {
    const number = parseFloat(read().get(name));
    return number >= 0 && number < 1e11 ? number : undefined;
  },
  // An empty value is taken out. No history entry is made, so Back leaves the view rather than undoing each step.
  change(values) {
    const query = read();
    for (const [name, value] of Object.entries(values)) {
      if (value === "" || value == null) query.delete(name);
      else query.set(name, value);
    }
    history.replaceState(history.state, "", `#${query}`);
  },
};

export function searchBox(label, changed) {
  const box = h("input.push", { type: "search", placeholder: label, "aria-label": label });
  let typing;
  box.value = address.text("search");
  box.oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!box.isConnected) return;
      address.change({ search: box.value.trim(), limit: null });
      changed();
    }, 150);
  };
  return box;
}

// How far the page is scrolled, and which keyed element has the focus.
export class Bookmark {
  #settled = false; // until the view is drawn, the scroll position is not the reader's
  #timer;

  constructor() {
    history.scrollRestoration = "manual";
    // Safari gives no focus to a link that is clicked, and allows only a few changes of history a second.
    addEventListener("click", ({ target }) => this.#save(target), true);
    for (const type of ["scroll", "focusin"]) {
      addEventListener(type, () => {
        clearTimeout(this.#timer);
        this.#timer = setTimeout(() => this.#save(document.activeElement), 300);
      });
    }
  }

  leave() {
    this.#settled = false;
    scrollTo(0, 0);
  }

  restore() {
    if (this.#settled) return;
    this.#settled = true;
    if (!history.state) return;
    scrollTo(0, history.state.top);
    [...document.querySelectorAll("[data-key]")].find(({ dataset }) => dataset.key === history.state.key)?.focus();
  }

  #save(element) {
    clearTimeout(this.#timer);
    if (this.#settled) history.replaceState({ top: scrollY, key: element.closest("[data-key]")?.dataset.key }, "");
  }
}
