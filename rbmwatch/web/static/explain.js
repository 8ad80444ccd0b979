// Why there was, or was not, an alert at one time. The time lives in the address, as `at`.

import { address } from "./address.js";
import { figure } from "./charts.js";
import { fromInput, toInput } from "./clock.js";
import { get, h, sentence, table, update, when } from "./dom.js";

function sensorRow({ name, unit, observed, expected, share, left_out }) {
  const value = (number) => h("td", number == null ? "–" : `${figure(number)} ${unit}`);
  const part = left_out ? `Not judged: ${left_out}` : share == null ? "–" : `${Math.round(100 * share)}%`;
  return h("tr", h("td.wrap", name), value(observed), value(expected), h("td.wrap", part));
}

export class Explainer {
  #input = h("input", { type: "datetime-local", step: 1, min: "1970-01-02T00:00", "aria-label": "Time to explain" });
  #answer = h("div");
  #shown;

  constructor(root, name) {
    this.name = name;
    this.#input.onchange = () => this.#input.checkValidity() && this.choose(fromInput(this.#input.value));
    root.append(
      h(
        "div.bar.toolbar.controls",
        h("h2", "Why was there an alert, or none?"),
        h("span.muted.push", "Tap a chart, or enter a time"),
        this.#input,
      ),
      this.#answer,
    );
  }

  choose(time) {
    address.change({ at: time ? +time.toFixed(3) : null });
    this.show();
  }

  async show() {
    const at = address.number("at");
    if (at === this.#shown) return;
    this.#shown = at;
    if (!at) return update(this.#answer);
    if (document.activeElement !== this.#input) this.#input.value = toInput(at);
    try {
      const answer = await get("explain", { name: this.name, at });
      if (at === this.#shown) this.#draw(answer);
    } catch (error) {
      this.#shown = undefined; // so it is asked again
      update(this.#answer, h("p.muted", `${sentence(error.message)}.`));
    }
  }

  #draw({ at, headline, remarks, sensors }) {
    update(
      this.#answer,
      h(
        "div.card.explanation",
        h("p.muted", when(at)),
        h("h3", headline),
        remarks.map((remark) => h("p", remark)),
      ),
      sensors.length > 0 && table(["Sensor", "Read", "Expected", "Share"], sensors.map(sensorRow)),
    );
  }
}
