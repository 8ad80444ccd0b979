// One asset: its alerts with the buttons that answer them, its charts, and its models.

import { address } from "./address.js";
import { incident, openAlerts, past } from "./alerts.js";
import { takenFor } from "./charts.js";
import { actionLog, alertButtons, deedActions, howToAct, silenceButtons } from "./deeds.js";
import { ago, count, duration, empty, get, h, labels, learning, pill, sentence, table, update, when } from "./dom.js";
import { Explainer } from "./explain.js";
import { AssetCharts } from "./history.js";

const FEW = 10;
const REASONS = {
  first: "first model",
  growth: "more history",
  schedule: "on schedule",
  file: "from a file",
  accept: "an alert was accepted",
  confirm: "an alert was confirmed",
  undo: "a verdict was undone",
  mark: "a period was marked",
  relearn: "learned afresh",
  retrain: "asked for",
  retry: "after a failure",
};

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
      labels(asset),
      h("span.muted.push", facts.filter(Boolean).join(" · ")),
    ),
    learning(asset),
    (asset.training_failed || !asset.model_version) &&
      asset.last_training &&
      h("p.muted", `Last training: ${asset.last_training}`),
  );
}

export function assetView(root, refresh, name) {
  const [top, charts, why, bottom] = [h("div"), h("div"), h("div"), h("div")];
  const history = new AssetCharts(charts, name, refresh);
  const explainer = new Explainer(why, name);
  let shown = [];
  const limit = () => address.number("limit") || FEW;
  root.append(top, charts, why, bottom);
  why.hidden = true;
  charts.onclick = ({ target }) => target.closest(".u-over") && history.pointedAt && explainer.choose(history.pointedAt);
  document.title = `${name} · rbmwatch`;

  async function load() {
    // A forgotten asset is no failure of the daemon, whose own state is still wanted.
    return get("asset", { name, limit: limit(), alert: address.text("alert") }).catch((error) =>
      error.status === 404 ? get("fleet", { limit: 0 }) : Promise.reject(error),
    );
  }

  async function show(answer, current) {
    const { asset, alerts, models, sensors, now } = answer;
    charts.hidden = why.hidden = bottom.hidden = !asset;
    if (!asset)
      return update(
        top,
        empty(`There is no asset ${name}`, "It may have been forgotten. ", h("a", { href: "#" }, "See the fleet.")),
      );
    shown = alerts;
    const [open, closed] = [openAlerts(alerts), alerts.filter((alert) => alert.end)];
    const chosen = (alert) => alert.id === address.text("alert");
    const leftOut = sensors.filter((sensor) => sensor.left_out);
    update(
      top,
      heading(asset, now),
      [...closed.filter(chosen), ...open].map((alert) => incident(alert, now, alertButtons(alert), actionLog(alert))),
      silenceButtons(asset),
      howToAct(answer.commands.link),
    );
    update(
      bottom,
      h(
        "section",
        h("h2", "Alert history"),
        closed.length
          ? h(
              "div.card.sheet",
              closed.map((alert) => past(alert, alertButtons(alert), actionLog(alert))),
            )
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
        asset.irregular.length > 0 && h("h2", "Irregular readings"),
        asset.irregular.map((one) => h("p.irregular", `${count(one.count)} ${one.meaning}`)),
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
    await Promise.all([history.show(answer, current), explainer.show()]);
  }

  const actions = {
    ...history.actions,
    ...deedActions(name, () => shown, refresh),
    more() {
      address.change({ limit: 4 * limit() });
      refresh();
    },
  };
  return { load, show, actions, close: () => history.close() };
}
