// The charts of one asset: which sensors they show, and when they are fetched again.

import { address } from "./address.js";
import { isNote, openAlerts } from "./alerts.js";
import { ScoreChart, SensorChart } from "./charts.js";
import { arrange, count, get, h, update } from "./dom.js";
import { Timespan } from "./timespan.js";

const [LIVE_PAGE, REPORT_PAGE] = [12, 60];
const FEW_READINGS = 60; // too few to show what is usual
const TIMEOUT = 120000; // a month of readings takes a small computer a while

const key = (kind, text) => h(`span.key.muted.${kind}`, text);

export const keys = (withEvents) => [
  key("threshold", "threshold"),
  key("shade.warning", "warning"),
  key("shade.info", "info"),
  key("shade.plain", "no readings"),
  withEvents && key("event", "known event"),
];

export function marksOf({ alerts, gaps, events }) {
  const isGap = (alert) => alert.kind === "stale" && !alert.sensors?.length;
  // A note may stay open for months, and would tint the whole chart. Only its start is marked.
  const marked = (alert) =>
    alert.kind === "drift" && alert.severity === "info" ? { ...alert, end: alert.start } : alert;
  return { alerts: alerts.filter((alert) => !isGap(alert)).map(marked), gaps: gaps ?? alerts.filter(isGap), events };
}

export class AssetCharts {
  #alerts = [];
  #score;
  #sensors = new Map(); // charts, by what is known of their sensor
  #fetched = {};
  #request = Promise.resolve();
  #note = h("p.muted");
  #pages = h("div.buttons.push");
  #grid = h("div.grid");

  // A report gives its own `series`, the `whole` of its time, and whether it knows of `events`.
  constructor(root, name, refresh, { series = (query) => get("series", query, TIMEOUT), whole, events } = {}) {
    Object.assign(this, { root, name, refresh, series, events, pageSize: whole ? REPORT_PAGE : LIVE_PAGE });
    this.time = new Timespan(refresh, () => this.pointedAt, whole);
    this.shared = { group: name, live: !whole, onZoom: (start, end) => this.time.fix(start, end) };
    this.actions = {
      ...this.time.actions,
      focus: (id) => {
        address.change({ alert: id, page: null });
        this.time.around(this.#alerts.find((alert) => alert.id === id));
        root.scrollIntoView({ behavior: "smooth" });
      },
      page(page) {
        address.change({ page });
        refresh();
      },
    };
  }

  get pointedAt() {
    return this.#score?.pointedAt;
  }

  async show({ asset, alerts, sensors }, current) {
    const open = openAlerts(alerts).filter((alert) => alert.kind !== "stale");
    this.#alerts = [...open, ...alerts];
    if (!this.#score) this.#begin();
    const chosen = this.#alerts.find((alert) => alert.id === address.text("alert"));
    this.time.show(asset, chosen ?? open.find((alert) => !isNote(alert)));
    const { span, start, end } = this.time.range;
    const query = {
      name: this.name,
      columns: this.#columns(sensors, chosen ? [chosen] : open),
      ...(span ? { span: `${span}s` } : { start, end }),
    };

    // A chart of a day does not move in two seconds, and costs the daemon more than anything else on the page.
    const subject = JSON.stringify([
      query,
      chosen?.id,
      asset.model_version,
      asset.state,
      alerts.map(({ id, end }) => [id, end]),
      sensors,
    ]);
    const moved = span && asset.readings !== this.#fetched.readings && Date.now() >= this.#fetched.due;
    if (subject !== this.#fetched.subject || moved) {
      const began = Date.now();
      this.root.setAttribute("aria-busy", subject !== this.#fetched.subject);
      // One at a time: the daemon would work through every request of a run of presses, and only the last is wanted.
      this.#request = this.#request.catch(() => {}).then(() => current() && this.series(query));
      const plot = await this.#request;
      if (!current()) return;
      if (plot.readings < Math.min(FEW_READINGS, asset.readings / 2) && this.time.widen()) return this.refresh();
      const pause = Math.max(Math.min(2 * (plot.end - plot.start), 30000), 20 * (Date.now() - began));
      this.#fetched = { plot, subject, readings: asset.readings, due: Date.now() + pause };
      this.#draw(plot, sensors, chosen?.id);
    }
    this.root.setAttribute("aria-busy", false);
    update(this.#note, this.#remark(asset));
  }

  close() {
    for (const chart of [this.#score, ...this.#sensors.values()]) chart?.close();
  }

  #begin() {
    const card = h("div.card");
    this.root.append(
      h("div.bar.toolbar", h("h2", "History"), keys(this.events)),
      this.time.controls,
      card,
      this.#note,
      h(
        "div.bar.toolbar",
        h("h2", "Sensors"),
        key("observed", "observed"),
        key("expected", "expected, given the other sensors"),
        this.#pages,
      ),
      this.#grid,
    );
    this.#score = new ScoreChart(card, this.shared, 160);
  }

  // One page of sensors. Those that these alerts blame come first.
  #columns(sensors, alerts) {
    const blamed = alerts.flatMap((alert) => alert.sensors ?? []).map((sensor) => sensor.name);
    const rank = ({ name, left_out }) => (blamed.includes(name) ? blamed.indexOf(name) : left_out ? 2e6 : 1e6);
    const ordered = [...sensors.keys()].sort((a, b) => rank(sensors[a]) - rank(sensors[b]) || a - b);
    const pages = Array.from({ length: Math.ceil(sensors.length / this.pageSize) }, (_, i) => i + 1);
    const shown = pages.find((page) => page === address.number("page")) ?? 1;
    const button = (page) =>
      h(
        "button",
        { "data-action": "page", "data-value": page, "aria-pressed": page === shown },
        `${(page - 1) * this.pageSize + 1}–${Math.min(page * this.pageSize, sensors.length)}`,
      );
    update(this.#pages, pages.length > 1 && pages.map(button));
    return ordered.slice((shown - 1) * this.pageSize, shown * this.pageSize);
  }

  #remark(asset) {
    const { readings, partial, condensed } = this.#fetched.plot;
    if (!readings) return "No readings are stored for this time.";
    if (partial)
      return `Drawn from ${count(readings, "reading")}, spread over this time. A short spike may be missing: zoom in to see every reading.`;
    if (!asset.model_version) return "Scores and expected values begin with the first model.";
    if (condensed)
      return "To keep this file small, each point stands for several readings. The band shows their extremes.";
    return (
      this.shared.live && !this.time.range.span && "The charts stand still. Pick a span to follow new readings again."
    );
  }

  #draw(plot, sensors, chosen) {
    const marks = { ...marksOf(plot), chosen };
    const before = this.#sensors;
    this.#sensors = new Map();
    for (const lines of plot.sensors) {
      const identity = JSON.stringify(sensors[lines.column]);
      const chart =
        before.get(identity) ??
        new SensorChart(this.#grid.appendChild(h("div.card")), sensors[lines.column], this.shared);
      before.delete(identity);
      this.#sensors.set(identity, chart);
      chart.show(plot, lines, marks);
    }
    for (const chart of before.values()) chart.close();
    arrange(
      this.#grid,
      [...this.#sensors.values()].map((chart) => chart.element),
    );
    this.#score.show(plot, marks);
    this.time.drawn(plot);
  }
}
