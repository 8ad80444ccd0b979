// Which stretch of time an asset's charts show, and the controls that change it. The choice lives in the address:
// `span` follows the newest reading, while `start` and `end` stand still. A report has no new readings, but a `whole`.

import { address } from "./address.js";
import { fromInput, toInput } from "./clock.js";
import { h, seconds, update } from "./dom.js";

const SPANS = { "5 min": 300, "1 h": 3600, "6 h": 21600, "1 d": 86400, "7 d": 604800, "30 d": 2592000 };

const button = (action, value, text, more) =>
  h("button", { "data-action": action, "data-value": value, ...more }, text);

const dayOf = (time) => toInput(time).slice(0, 10);

export class Timespan {
  #guess; // the span until one is chosen
  #plot = {};
  #newest;
  #spans = h("div.buttons");
  #day = h("input", { type: "date", min: "1970-01-02", "aria-label": "Go to a day" });

  constructor(changed, pointedAt, whole) {
    Object.assign(this, { changed, whole });
    if (whole) Object.assign(this.#day, { min: dayOf(whole.start), max: dayOf(whole.end) });
    const moves = [
      button("pan", -0.5, "‹ Earlier"),
      button("pan", 0.5, "Later ›"),
      button("zoom", 0.5, "+", { "aria-label": "Zoom in" }),
      button("zoom", 2, "−", { "aria-label": "Zoom out" }),
    ];
    this.controls = h("div.bar.controls", this.#spans, h("div.buttons.push", moves, this.#day));
    this.#day.onchange = () => this.#day.value && this.#day.checkValidity() && this.#chooseDay(this.#day.value);
    this.actions = {
      span: (span) =>
        whole && +span < whole.end - whole.start
          ? this.#zoom(span / (this.range.end - this.range.start), pointedAt())
          : this.#choose({ span: whole ? null : span, start: null, end: null, alert: null }),
      pan: (by) => this.#pan(+by),
      zoom: (by) => this.#zoom(+by, pointedAt()),
    };
  }

  get range() {
    const [start, end] = [address.number("start"), address.number("end")];
    return start < end ? { start, end } : (this.whole ?? { span: address.number("span") || this.#guess });
  }

  show(asset, alert) {
    this.#newest = seconds(asset.last_reading) + 1;
    // The shortest span in which an open alert fits well.
    const wanted = alert ? Math.max(3 * (this.#newest - seconds(alert.start)), SPANS["1 h"]) : SPANS["1 d"];
    this.#guess ??= Object.values(SPANS).find((span) => span >= wanted) ?? SPANS["30 d"];
    const { span: following, start, end } = this.range;
    const pressed = (span) => ({ "aria-pressed": this.whole ? Math.abs(end - start - span) < 1 : span === following });
    update(
      this.#spans,
      this.#offered.map(([text, span]) => button("span", span, text, pressed(span))),
    );
  }

  drawn(plot) {
    this.#plot = plot;
    if (document.activeElement !== this.#day) this.#day.value = dayOf((plot.start + plot.end) / 2);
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
    const { start: from = 0, end: to = 0, readings = 0 } = this.whole ?? this.#plot;
    const margin = Math.max(
      (end - start) / 2,
      (40 * (to - from)) / Math.max(readings, 40),
      1,
      alert.kind === "drift" ? SPANS["30 d"] : 0,
    );
    this.fix(start - margin, Math.min(end + margin, Math.max(this.#newest, end)));
  }

  fix(start, end) {
    if (this.whole && start < this.whole.start) {
      end = Math.min(end + this.whole.start - start, this.whole.end);
      start = this.whole.start;
    }
    start = +Math.max(start, 0).toFixed(3);
    this.#choose({ span: null, start, end: +Math.max(end, start + 0.01).toFixed(3) });
  }

  get #offered() {
    if (!this.whole) return Object.entries(SPANS);
    const { start, end, readings } = this.whole;
    const useful = ([, span]) => span < end - start && span * readings > 20 * (end - start);
    return [...Object.entries(SPANS).filter(useful), ["All", end - start]];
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
    this.fix(fromInput(`${day}T00:00`), fromInput(`${day}T00:00`, 1)); // not every day has 24 hours
  }

  #choose(range) {
    address.change(range);
    this.changed();
  }
}
