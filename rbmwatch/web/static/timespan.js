// Which stretch of time an asset's charts show, and the controls that change it. The choice lives in the address:
// `span` follows the newest reading, while `start` and `end` stand still.

import { address } from "./address.js";
import { h, seconds, update } from "./dom.js";

const SPANS = { "5 min": 300, "1 h": 3600, "6 h": 21600, "1 d": 86400, "7 d": 604800, "30 d": 2592000 };

const button = (action, value, text, more) =>
  h("button", { "data-action": action, "data-value": value, ...more }, text);

export class Timespan {
  #guess; // the span until one is chosen
  #plot = {};
  #newest;
  #spans = h("div.buttons");
  #day = h("input", { type: "date", min: "1970-01-02", "aria-label": "Go to a day" });

  constructor(changed, pointedAt) {
    this.changed = changed;
    const moves = [
      button("pan", -0.5, "‹ Earlier"),
      button("pan", 0.5, "Later ›"),
      button("zoom", 0.5, "+", { "aria-label": "Zoom in" }),
      button("zoom", 2, "−", { "aria-label": "Zoom out" }),
    ];
    this.controls = h("div.bar.controls", this.#spans, h("div.buttons.push", moves, this.#day));
    this.#day.onchange = () => this.#day.value && this.#day.checkValidity() && this.#chooseDay(this.#day.value);
    this.actions = {
      span: (span) => this.#choose({ span, start: null, end: null, alert: null }),
      pan: (by) => this.#pan(+by),
      zoom: (by) => this.#zoom(+by, pointedAt()),
    };
  }

  get range() {
    const [start, end] = [address.number("start"), address.number("end")];
    return start < end ? { start, end } : { span: address.number("span") || this.#guess };
  }

  show(asset, alert) {
    this.#newest = seconds(asset.last_reading) + 1;
    // The shortest span in which an open alert fits well.
    const wanted = alert ? Math.max(3 * (this.#newest - seconds(alert.start)), SPANS["1 h"]) : SPANS["1 d"];
    this.#guess ??= Object.values(SPANS).find((span) => span >= wanted) ?? SPANS["30 d"];
    const pressed = (span) => ({ "aria-pressed": span === this.range.span });
    update(
      this.#spans,
      Object.entries(SPANS).map(([text, span]) => button("span", span, text, pressed(span))),
    );
  }

  drawn(plot) {
    this.#plot = plot;
    const middle = new Date(500 * (plot.start + plot.end));
    if (document.activeElement !== this.#day) this.#day.value = uPlot.fmtDate("{YYYY}-{MM}-{DD}")(middle);
  }

  // For a slow asset. Says whether it did: a span that somebody chose is left alone.
  widen() {
    const wider = Object.values(SPANS).find((span) => span > this.#guess);
    if (!wider || !this.range.span || address.number("span")) return false;
    this.#guess = wider;
    return true;
  }

  around(alert) {
    const start = seconds(alert.start);
    const end = Math.max(seconds(alert.end) ?? this.#newest, start);
    // Enough readings on either side to show what was usual, however slow the asset is.
    const { start: from = 0, end: to = 0, readings = 0 } = this.#plot;
    const margin = Math.max(
      (end - start) / 2,
      (40 * (to - from)) / Math.max(readings, 40),
      1,
      alert.kind === "drift" ? SPANS["30 d"] : 0,
    );
    this.fix(start - margin, Math.min(end + margin, Math.max(this.#newest, end)));
  }

  fix(start, end) {
    start = +Math.max(start, 0).toFixed(3);
    this.#choose({ span: null, start, end: +Math.max(end, start + 0.01).toFixed(3) });
  }

  // From the address if it can be, so that presses add up while a chart is still on its way.
  get #shown() {
    return this.range.span ? { start: this.#newest - this.range.span, end: this.#newest, ...this.#plot } : this.range;
  }

  #pan(by) {
    const { start, end } = this.#shown;
    const shift = Math.min(by * (end - start), Math.max(this.#newest - end, 0));
    if (by < 0 || !this.range.span) this.fix(start + shift, end + shift);
  }

  #zoom(by, at) {
    const { start, end } = this.#shown;
    const width = by * (end - start);
    const to = Math.min((at ?? (start + end) / 2) + width / 2, Math.max(this.#newest, end));
    this.fix(to - width, to);
  }

  #chooseDay(day) {
    const midnight = new Date(`${day}T00:00`);
    const start = midnight / 1000;
    this.fix(start, midnight.setDate(midnight.getDate() + 1) / 1000); // not every day has 24 hours
  }

  #choose(range) {
    address.change(range);
    this.changed();
  }
}
