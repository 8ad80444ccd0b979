// One asset: its alerts with the commands that answer them, its charts, and its models.

import { address } from "./address.js";
import { incident, openAlerts, past } from "./alerts.js";
import { takenFor } from "./charts.js";
import { commands, copy } from "./commands.js";
import { ago, count, duration, empty, get, h, learning, pill, sentence, table, update, when } from "./dom.js";
import { AssetCharts } from "./history.js";

const FEW = 10;
const REASONS = {
  first: "first model",
  growth: "more history",
  schedule: "on schedule",
  file: "from a file",
  accept: "an alert was accepted",
  confirm: "an alert was confirmed",
  retrain: "asked for",
  retry: "after a failure",
};

function answers(open, silence) {
  return h(
    "section.answers",
    h("h2", open.length ? "What to do" : "Maintenance"),
    open.map((alert) =>
      h("div.card", { "data-key": `answer ${alert.id}` }, h("h3", alert.summary), commands(alert.commands)),
    ),
    h(
      "div.card",
      h("h3", "Working on the machine?"),
      h("p.muted", "While an asset is silenced, new alerts are not sent and readings are not learned."),
      commands(silence),
    ),
    h("p.muted", "This page changes nothing. Paste a command where rbmwatch runs."),
  );
}

function model(entry) {
  const roles = [entry.active && pill("normal", "at work"), " ", entry.reference && pill("plain", "reference")];
  const cells = [
    [entry.version, " ", roles],
    when(entry.created),
    REASONS[entry.reason] ?? entry.reason,
    count(entry.rows),
    duration(entry.covered),
    entry.sensors.length,
  ];
  return h(
    "tr",
    cells.map((cell) => h("td", cell)),
  );
}

function heading(asset, now) {
  const facts = [
    asset.score != null && `Score ${asset.score.toFixed(2)}`,
    count(asset.sensors, "sensor"),
    count(asset.readings, "reading"),
    `last reading ${ago(asset.last_reading, now)}`,
    asset.model_version && `model ${asset.model_version}`,
  ];
  return h(
    "div",
    h(
      "div.bar",
      h("h1", asset.name),
      pill(asset.state),
      asset.silenced_until && pill("plain", `silenced until ${when(asset.silenced_until)}`),
      h("span.muted.push", facts.filter(Boolean).join(" · ")),
    ),
    learning(asset),
    (asset.training_failed || !asset.model_version) &&
      asset.last_training &&
      h("p.muted", `Last training: ${asset.last_training}`),
  );
}

export function assetView(root, refresh, name) {
  const [top, charts, bottom] = [h("div"), h("div"), h("div")];
  const history = new AssetCharts(charts, name, refresh);
  const limit = () => address.number("limit") || FEW;
  root.append(top, charts, bottom);
  document.title = `${name} · rbmwatch`;

  async function load() {
    // A forgotten asset is no failure of the daemon, whose own state is still wanted.
    return get("asset", { name, limit: limit() }).catch((error) =>
      error.status === 404 ? get("fleet", { limit: 0 }) : Promise.reject(error),
    );
  }

  async function show(answer, current) {
    const { asset, alerts, models, sensors, now } = answer;
    charts.hidden = bottom.hidden = !asset;
    if (!asset)
      return update(
        top,
        empty(`There is no asset ${name}`, "It may have been forgotten. ", h("a", { href: "#" }, "See the fleet.")),
      );
    const silence = asset.silenced_until
      ? { unsilence: answer.commands.unsilence }
      : { silence: answer.commands.silence };
    const [open, closed] = [openAlerts(alerts), alerts.filter((alert) => alert.end)];
    const leftOut = sensors.filter((sensor) => sensor.left_out);
    update(
      top,
      heading(asset, now),
      open.map((alert) => incident(alert, now)),
    );
    update(
      bottom,
      answers(open, silence),
      h(
        "section",
        h("h2", "Alert history"),
        closed.length
          ? h("div.card.sheet", closed.map(past))
          : empty("No past alerts", "Once an alert has closed, it is listed here."),
        answer.more && h("button.more", { "data-action": "more" }, "Show older alerts"),
      ),
      h(
        "section",
        h("h2", "Models"),
        models.length
          ? table(["Version", "Trained", "Why", "Readings", "History", "Sensors"], [...models].reverse().map(model))
          : empty("No model yet", `${sentence(asset.waiting)}.`),
        asset.last_training && h("p.muted", `Last training: ${asset.last_training}`),
      ),
      h(
        "section",
        leftOut.length > 0 && [
          h("h2", "Sensors that are not judged"),
          table(
            ["Sensor", "Why"],
            leftOut.map(({ name, kind, left_out }) =>
              h("tr", h("td.text", name, " ", h("span.muted", takenFor(kind))), h("td.text", sentence(left_out))),
            ),
          ),
        ],
      ),
    );
    await history.show(answer, current);
  }

  const actions = {
    ...history.actions,
    copy,
    answer: () => bottom.scrollIntoView({ behavior: "smooth" }),
    more() {
      address.change({ limit: 4 * limit() });
      refresh();
    },
  };
  return { load, show, actions, close: () => history.close() };
}
