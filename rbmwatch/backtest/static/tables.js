// The report's figures and lists. Each is of `report` itself, which is the whole site, or of one of its assets.

import { openAlerts, past } from "../../web/static/alerts.js";
import { figure, takenFor } from "../../web/static/charts.js";
import { count, duration, empty, h, pill, seconds, sentence, table, when } from "../../web/static/dom.js";

export const report = JSON.parse(document.getElementById("data").textContent);

const FEW = 15;
const OUTCOMES = { caught: "normal", missed: "warning" };

export const at = (time) => when(1000 * time);
export const section = (title, ...children) => h("section", h("h2", title), children);
const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
const caughtOf = ({ events_caught: caught, events_missed: missed }) =>
  caught + missed ? `${caught} of ${caught + missed}` : "–";
const judged = (...cells) => (report.judged ? cells : []);

export function link(asset, text, more) {
  return h("a", { href: `#${new URLSearchParams({ asset: asset.name, ...more })}` }, text);
}

// A screen shows the first few rows until it is asked for all. Paper gets all.
function shortened(list, rows, noun) {
  if (rows.length <= FEW) return list;
  for (const row of rows.slice(FEW)) row.classList.add("later");
  return h("div.shortened", list, h("button.more", { "data-action": "all" }, `Show all ${count(rows.length, noun)}`));
}

// On a phone each row becomes a block, whose cells say what they are. `wide` is the column that holds sentences.
function sheet(heads, rows, { wide, noun } = {}) {
  const cell = (content, i) => h(i === wide ? "td.wide" : "td", { "data-label": heads[i] }, content);
  const lines = rows.map((cells) => h("tr", cells.map(cell)));
  return noun ? shortened(table(heads, lines), lines, noun) : table(heads, lines);
}

export function tiles({ summary }, assets) {
  const tile = (value, text, tone = "card") => h(`div.card.${tone}`, h("b", value), text);
  const { watched, warnings, events_caught: caught, events_missed: missed, needless_warnings: needless } = summary;
  const infos = summary.alerts - warnings;
  const each = assets.length > 1 ? " for each machine" : "";
  return h(
    "div.tiles",
    caught + missed > 0 && tile(caughtOf(summary), "known events caught", missed ? "warning" : "normal"),
    watched > 0 && [
      tile(count(warnings), [
        warnings === 1 ? "warning" : "warnings",
        infos > 0 && `, and ${count(infos, "info alert")}`,
      ]),
      needless != null && tile(count(needless), needless === 1 ? "needless warning" : "needless warnings"),
      watched >= 86400 && tile(summary.alerts_per_week.toFixed(2), `alerts a week${each}`),
      tile(percent(summary.time_in_alert), "of the time watched was in alert"),
    ],
    summary.gaps > 0 && tile(duration(summary.gap_time), `without readings, in ${count(summary.gaps, "gap")}`),
    summary.detection_rate != null && tile(percent(summary.detection_rate), "of faulty readings were in alert"),
    summary.false_alarm_rate != null && tile(percent(summary.false_alarm_rate), "of normal readings were in alert"),
  );
}

export function shortfalls(assets) {
  const warning = (asset) =>
    h(
      "div.card.incident.info",
      h("h3", `${asset.name}: ${asset.summary.watched ? "too short to warn" : "this is no all-clear"}`),
      h("p", asset.shortfall),
    );
  return assets.filter((asset) => asset.shortfall).map(warning);
}

export function machines(assets) {
  const row = ({ summary, ...asset }) => {
    const scored = (value) => (summary.watched ? value : "–");
    return [
      link(asset, asset.name),
      summary.watched ? duration(summary.watched) : pill("info", "not scored"),
      scored(count(summary.warnings)),
      ...judged(scored(summary.needless_warnings), caughtOf(summary)),
      percent(summary.time_in_alert),
      summary.gaps ? `${duration(summary.gap_time)} in ${count(summary.gaps, "gap")}` : "none",
    ];
  };
  const heads = ["Machine", "Watched", "Warnings", ...judged("Needless", "Caught"), "In alert", "Gaps"];
  return section("Machines", sheet(heads, assets.map(row), { wide: 0 }));
}

function outcome({ outcome, delay }, alert) {
  if (outcome === "caught") return delay ? `${duration(Math.abs(delay))} ${delay < 0 ? "early" : "late"}` : "at once";
  if (alert) return alert.severity === "warning" ? "an older warning was open" : "only an info alert";
}

export function events(assets) {
  const row = ([asset, event]) => {
    const alert = asset.alerts.find(({ id }) => id === event.alert);
    const [start, end] = [seconds(event.start), seconds(event.end)];
    const from = Math.min(start, start + event.delay);
    const margin = Math.max(end - from, (40 * (asset.last - asset.first)) / asset.summary.readings);
    const view = { start: from - margin, end: end + margin, ...(alert && { alert: alert.id }) };
    const described = /[\p{L}\d]/u.test(event.description) ? event.description : "Event";
    const name = assets.length > 1 ? `${asset.name}: ${described}` : described;
    return [
      [event.outcome === "no readings" ? name : link(asset, name, view), alert && h("div.muted", alert.summary)],
      when(event.start),
      duration(end - start),
      [pill(OUTCOMES[event.outcome] ?? "plain", event.outcome), " ", outcome(event, alert)],
    ];
  };
  const all = assets.flatMap((asset) => asset.events.map((event) => [asset, event]));
  all.sort(([, a], [, b]) => seconds(a.start) - seconds(b.start));
  if (!report.judged)
    return section(
      "Known events",
      h("p.muted", "None were given, so no alert is marked true or needless. --events takes a log."),
    );
  return section(
    "Known events",
    all.length
      ? sheet(["Event", "Began", "Lasted", "Outcome"], all.map(row), { wide: 0, noun: "event" })
      : h("p.muted", "None are known."),
    h(
      "p.muted",
      `An event is caught by a warning that opens between ${duration(report.lead)} before its start and its end.`,
    ),
  );
}

export function alerts(assets) {
  const all = assets.flatMap((asset) =>
    asset.alerts.map((alert) => {
      const shown = openAlerts([alert])[0] ?? alert;
      const remarks = [
        !alert.end && pill("plain", "still open"),
        alert.needless != null && (alert.needless ? pill("info", "needless") : pill("normal", "true")),
      ];
      return { ...shown, remarks, summary: assets.length > 1 ? `${asset.name}: ${shown.summary}` : shown.summary };
    }),
  );
  const rows = all.sort((a, b) => seconds(a.start) - seconds(b.start)).map((alert) => past(alert));
  const quiet = assets.some((asset) => asset.summary.watched)
    ? empty("No alerts", "rbmwatch would have stayed quiet in the time that it watched.")
    : empty("Nothing was scored", "So nothing can be said of faults.");
  return section("Alerts", rows.length ? shortened(h("div.card.sheet", rows), rows, "alert") : quiet);
}

export function sensitivities({ summary, alternatives }, assets) {
  const chosen = [...new Set(assets.map((asset) => asset.sensitivity))];
  const row = (figures, i) => {
    const factor = report.factors[i];
    const name = chosen.length > 1 ? `× ${factor}` : figure(factor * chosen[0], 3);
    return [
      factor === 1 ? h("b", `${name}, this run`) : name,
      count(figures.warnings),
      ...judged(figures.needless_warnings, caughtOf(figures)),
      percent(figures.time_in_alert),
    ];
  };
  const heads = ["Sensitivity", "Warnings", ...judged("Needless", "Caught"), "In alert"];
  return (
    summary.watched > 0 &&
    section(
      "Other sensitivities",
      h("div.narrow", sheet(heads, alternatives.map(row))),
      h(
        "p.muted",
        "The others are estimates, from this run's models. For exact figures, set sensitivity under [model] and backtest again.",
      ),
    )
  );
}

export function sensors(asset) {
  const row = (sensor) => [
    [
      sensor.unit ? `${sensor.name} (${sensor.unit})` : sensor.name,
      " ",
      h(
        "span.muted",
        sensor.left_out ? `not judged: ${sensor.left_out}` : sensor.kind !== "level" && takenFor(sensor.kind),
      ),
    ],
    percent(Math.max(1 - sensor.readings / asset.summary.readings, 0)),
    ...[sensor.min, sensor.mean, sensor.max].map((value) => figure(value)),
    sensor.alerts,
    sensor.warnings,
    ...judged(sensor.needless),
  ];
  const heads = ["Sensor", "Missing", "Least", "Mean", "Most", "Alerts", "Warnings", ...judged("Needless")];
  return sheet(heads, asset.sensors.map(row), { wide: 0 });
}

export function gaps({ gaps }) {
  const row = ({ start, end }) => [at(start), at(end), duration(end - start)];
  return (
    gaps.length > 0 &&
    section("Gaps", sheet(["Last reading", "Next reading", "Length"], gaps.map(row), { noun: "gap" }))
  );
}

export function training({ first_model, trainings, notes }) {
  const lines = [
    first_model != null && `The first model was ready on ${at(first_model)}.`,
    ...trainings.map(([what, times]) => `${sentence(what)}: ${count(times, "time")}.`),
    ...notes,
  ].filter(Boolean);
  return (
    lines.length > 0 &&
    section(
      "Learning",
      h(
        "div.card",
        lines.map((line) => h("p", line)),
      ),
    )
  );
}

export function about() {
  const facts = [
    ["Files", report.files.join(", ")],
    ["Events", report.log ?? "no log"],
    ["Made", `${at(report.made)}, by rbmwatch ${report.version}`],
    ...report.settings,
    ...report.ignored.map(([name, reason]) => [`Left out: ${name}`, sentence(reason)]),
  ];
  return section(
    "What was used",
    h(
      "dl.card",
      facts.map(([name, value]) => [h("dt", name), h("dd", value)]),
    ),
    report.notes.map((note) => h("p.muted", note)),
  );
}
