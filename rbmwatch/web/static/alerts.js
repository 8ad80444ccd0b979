// How an alert is shown, open or closed.

import { figure } from "./charts.js";
import { ago, duration, h, pill, seconds, when } from "./dom.js";

const RESOLUTIONS = {
  recovered: "The readings went back to normal.",
  accepted: "Somebody accepted it as normal.",
  "acceptance taken back": "If it goes on, a new alert says so.",
  learned: "The model learned it, and it goes on as a drift alert.",
  superseded: "It goes on as another alert.",
  stopped: "The machine went off.",
  removed: "What it was about is no longer watched.",
};

const TRENDS = { growing: "warning", steady: "plain", easing: "normal" };

export const isNote = (alert) => !alert.end && alert.kind === "drift" && alert.severity === "info";

const rank = (alert) => (isNote(alert) ? 2 : alert.severity === "warning" ? 0 : 1);

// Gravest first, and each as it stands at the newest reading rather than as it began.
export const openAlerts = (alerts) =>
  alerts
    .filter((alert) => !alert.end)
    .map((alert) => ({ ...alert, ...alert.latest }))
    .sort((a, b) => rank(a) - rank(b));

function blamed({ sensors, kind }) {
  const part = ({ name, observed, expected, share }) =>
    `${name} ${figure(observed)}, expected ${figure(expected)} (${Math.round(100 * share)}%)`;
  return (
    kind !== "limit" && sensors?.length > 1 && h("p.muted", `Share of the blame: ${sensors.map(part).join(" · ")}`)
  );
}

// A notice is told once, and has no ending to speak of.
const ending = ({ kind, resolution, verdict }) =>
  kind !== "notice" && (resolution === "accepted" && verdict !== "accepted" ? "acceptance taken back" : resolution);

export function tags(alert) {
  const { end, trend, verdict, silenced, acknowledged } = alert;
  const words = new Set([ending(alert), verdict, silenced && "silenced", !end && acknowledged && "acknowledged"]);
  return [trend && pill(TRENDS[trend], trend), [...words].map((word) => word && pill("plain", word))];
}

const kindOf = (alert, tone) => pill(tone, isNote(alert) ? "note for review" : `${alert.kind} · ${alert.severity}`);
const focus = (alert) => h("button", { "data-action": "focus", "data-value": alert.id }, "Show on charts");
const facts = (...parts) => h("span.muted.push", parts.filter(Boolean).join(" · "));

// Here and in `past`, `buttons` stand beside the alert's own, and `more` goes below them.
export function incident(alert, now, buttons, more) {
  const tone = isNote(alert) || alert.end ? "plain" : alert.severity;
  return h(
    `div.card.incident.${tone}`,
    { "data-key": alert.id },
    h(
      "div.bar",
      kindOf(alert, tone),
      h("h3", { title: `Began ${when(alert.start)}` }, alert.summary),
      tags(alert),
      facts(
        alert.score != null && `score ${figure(alert.score, 3)}`,
        `began ${ago(alert.start, now)}`,
        alert.end ? `closed ${ago(alert.end, now)}` : alert.time && `updated ${ago(alert.time, now)}`,
      ),
    ),
    alert.end && h("p.muted", RESOLUTIONS[ending(alert)]),
    blamed(alert),
    h("div.buttons.deeds", buttons, focus(alert)),
    more,
  );
}

export function past(alert, buttons, more) {
  const lasted = seconds(alert.end) - seconds(alert.start);
  return h(
    "details.past",
    { "data-key": alert.id },
    h(
      "summary.bar",
      kindOf(alert, isNote(alert) ? "plain" : alert.severity),
      h("span", alert.summary),
      tags(alert),
      alert.remarks,
      facts(
        when(alert.start),
        lasted > 0 && `lasted ${duration(lasted)}`,
        alert.score != null && `${alert.end ? "peak" : "score"} ${figure(alert.score, 3)}`,
      ),
    ),
    h("p.muted", RESOLUTIONS[ending(alert)]),
    blamed(alert),
    h("div.buttons.deeds", buttons, focus(alert)),
    more,
  );
}
