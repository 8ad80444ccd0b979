// Every asset, in the order in which to visit them. The daemon sorts and filters, so the page costs the same for a fleet of any size.

import { address, searchBox } from "./address.js";
import { isNote, openAlerts, tags } from "./alerts.js";
import { ago, count, empty, get, h, labels, learning, pill, sentence, update, when } from "./dom.js";

const PAGE = 100;
const STATES = ["alerting", "stale", "learning", "normal", "off"];

const query = () => ({
  search: address.text("search"),
  state: STATES.find((state) => state === address.text("state")) ?? "",
  limit: address.number("limit") || PAGE,
});

function sparkline({ sparkline: scores, state }) {
  if (scores.length < 2) return null;
  const height = (score) => Math.asinh(2 * (score ?? 0));
  const top = Math.max(height(1.2), ...scores.map(height));
  const y = (score) => (31 - (30 * height(score)) / top).toFixed(1);
  const points = scores.map((score, i) => `${((100 * i) / (scores.length - 1)).toFixed(1)},${y(score)}`).join(" ");
  const frame = { viewBox: "0 0 100 32", preserveAspectRatio: "none", role: "img", "aria-label": "Recent scores" };
  return h(`svg.spark.${state}`, frame, h("line", { x2: 100, y1: y(1), y2: y(1) }), h("polyline", { points }));
}

const gist = ([first, ...others], now) => [
  h("span.gist", first.summary, others.length > 0 && `, and ${others.length} more`),
  h("span.muted", `began ${ago(first.start, now)}`),
  tags(first),
];

function row(asset, now) {
  const open = openAlerts(asset.alerts);
  const [alerts, notes] = [open.filter((alert) => !isNote(alert)), open.filter(isNote)];
  const tone = asset.silenced_until ? "plain" : asset.state;
  return h(
    "a.asset",
    { href: `#asset=${encodeURIComponent(asset.name)}`, "data-key": `asset ${asset.name}` },
    h("div", pill(tone, asset.silenced_until ? "silenced" : asset.state)),
    h(
      "div",
      h("div.bar", h("span.name", asset.name), labels(asset)),
      alerts.length ? h(`div.cause.bar.${tone}`, gist(alerts, now)) : learning(asset),
      notes.length > 0 && h("div.note.bar.muted", "For review:", gist(notes, now)),
      asset.silenced_until && h("div.muted", `Silenced until ${when(asset.silenced_until)}`),
      asset.training_failed && h("div.cause.stale", sentence(asset.last_training)),
    ),
    h("div", sparkline(asset)),
    h("div", asset.score?.toFixed(asset.score < 100 ? 2 : 0) ?? "–"),
    h("div.muted", ago(asset.last_reading, now)),
  );
}

function nothingYet({ broker, topics }, heard) {
  const filters = h("code", topics.join("  "));
  if (!broker.connected)
    return empty(
      "No assets yet",
      "They appear by themselves once the broker is reached. ",
      h("code", "--broker"),
      " says where it is.",
    );
  if (heard <= 0)
    return empty(
      "Nothing heard yet",
      "Nothing has arrived on ",
      filters,
      " so far. If your devices are publishing, check ",
      h("code", "--topic"),
      " and that the broker lets this user read them.",
    );
  return empty(
    "Messages arrive, but hold no readings",
    `${count(heard, "message")} so far on `,
    filters,
    ". ",
    h("a", { href: "#ignored" }, "See what is ignored, and why."),
  );
}

function headline(attention, total, daemon) {
  if (attention)
    return `${count(attention)} of ${count(total, "asset")} ${attention === 1 ? "needs" : "need"} attention`;
  const watching = daemon.healthy && daemon.broker.connected && !daemon.broker.problem;
  return !total
    ? "Fleet"
    : watching
      ? `${count(total, "asset")}, none needs attention`
      : `${count(total, "asset")}, not being watched`;
}

export function fleetView(root, refresh) {
  const [title, tiles, list] = [h("h1"), h("div.tiles"), h("div")];
  const search = searchBox("Find an asset or a label", refresh);
  search.hidden = true;

  function change(values) {
    address.change({ limit: null, ...values });
    refresh();
  }

  root.append(h("div.bar", title, search), tiles, list);

  function show({ assets, states, attention, matching, daemon, heard, now }) {
    const total = Object.values(states).reduce((sum, number) => sum + number, 0);
    const tile = ([state, number]) =>
      h(
        `button.card.${number ? state : "plain"}`,
        { "data-action": "state", "data-value": state, "data-key": state, "aria-pressed": state === query().state },
        h("b", count(number)),
        sentence(state),
      );
    document.title = `${attention ? `(${attention}) ` : ""}rbmwatch`;
    title.textContent = headline(attention, total, daemon);
    search.hidden = !total;
    update(tiles, total > 0 && Object.entries(states).map(tile));
    if (!total) return update(list, nothingYet(daemon, heard));
    if (!matching) return update(list, empty("No asset matches", "Clear the search, or press the chosen state again."));
    update(
      list,
      h(
        "div.card.sheet",
        h(
          "div.asset.heading",
          ["State", "Asset", "Recent scores", "Score", "Last reading"].map((head) => h("div", head)),
        ),
        assets.map((asset) => row(asset, now)),
      ),
      matching > assets.length &&
        h(
          "button.more",
          { "data-action": "more", "data-key": "more" },
          `Show more (${count(assets.length)} of ${count(matching)})`,
        ),
      h(
        "p.muted",
        `What to visit first is at the top. A score above 1, the dashed line, is abnormal. ${count(daemon.received, "message")} received and ${count(daemon.scored, "reading")} scored since ${when(daemon.started)}.`,
      ),
    );
  }

  const actions = {
    state: (state) => change({ state: state === query().state ? "" : state }),
    more: () => change({ limit: 2 * query().limit }),
  };
  return { load: () => get("fleet", query()), show, actions };
}
