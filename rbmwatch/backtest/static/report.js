// The report's two views, a site and one machine. The charts are the status page's, fed from this file.

import { address, Bookmark } from "../../web/static/address.js";
import { ScoreChart } from "../../web/static/charts.js";
import { fixZone } from "../../web/static/clock.js";
import { count, h, seconds } from "../../web/static/dom.js";
import { AssetCharts, keys, marksOf } from "../../web/static/history.js";
import { Series } from "./series.js";
import * as show from "./tables.js";

const { report, at, link, section } = show;
const main = document.querySelector("main");
const bookmark = new Bookmark();
let view;

// As the daemon answers a request for a series.
function sourceOf(asset) {
  const series = new Series(asset);
  const timed = (item) => ({ ...item, start: seconds(item.start), end: seconds(item.end) });
  const alerts = asset.alerts.map((alert) => ({ ...timed(alert), sensors: alert.sensors.map(({ name }) => name) }));
  const marks = { alerts, gaps: asset.gaps, events: asset.events.map(timed) };
  return async (query) => ({ ...(await series.plot(query)), ...marks });
}

const wholeOf = ({ first, last }) => ({ start: first, end: Math.max(last, first + 1) });

function heading(title, { summary }, assets) {
  const [first, last] = [Math.min(...assets.map(({ first }) => first)), Math.max(...assets.map(({ last }) => last))];
  const what = assets.length > 1 ? count(assets.length, "machine") : count(assets[0].sensors.length, "sensor");
  document.title = `Backtest: ${title}`;
  return [
    h("h1", document.title),
    h(
      "p.muted",
      `What rbmwatch would have said from ${at(first)} to ${at(last)}, starting from nothing and learning as it went: `,
      `${count(summary.readings, "reading")} of ${what} in ${report.files[0]}${report.files[1] ? " and other files" : ""}. `,
      `Times are in ${report.zone.name}.`,
    ),
    show.shortfalls(assets),
  ];
}

function siteView() {
  const { assets } = report;
  const cards = assets.map(() => h("div.card"));
  const machine = (asset, i) => h("div.machine", h("h3", link(asset, asset.name)), cards[i], show.sensors(asset));
  main.replaceChildren(
    h(
      "div",
      heading(report.title, report, assets),
      show.tiles(report, assets),
      show.machines(assets),
      show.events(assets),
      show.alerts(assets),
      show.sensitivities(report, assets),
      h("section", h("div.bar.toolbar", h("h2", "Each machine"), keys(report.judged)), assets.map(machine)),
      show.about(),
    ),
  );
  const charts = cards.map((card) => new ScoreChart(card, {}, 130));
  const drawn = (async () => {
    for (const [i, asset] of assets.entries()) {
      const plot = await sourceOf(asset)({ ...wholeOf(asset), columns: [] });
      if (!cards[i].isConnected) return;
      charts[i].show(plot, marksOf(plot));
    }
  })();
  const focus = (id) => {
    const asset = assets.find(({ alerts }) => alerts.some((alert) => alert.id === id));
    location.hash = new URLSearchParams({ asset: asset.name, alert: id });
  };
  return { drawn, actions: { focus }, close: () => charts.forEach((chart) => chart.close()) };
}

function machineView(asset) {
  const root = h("div.history");
  main.replaceChildren(
    h(
      "div",
      report.assets.length > 1 && h("p.back", h("a", { href: "#" }, "‹ All machines")),
      heading(asset.name, asset, [asset]),
      show.tiles(asset, [asset]),
      show.events([asset]),
      root,
      show.alerts([asset]),
      show.gaps(asset),
      section("Each sensor", show.sensors(asset)),
      show.sensitivities(asset, [asset]),
      show.training(asset),
      show.about(),
    ),
  );
  const status = {
    last_reading: new Date(1000 * asset.last).toISOString(),
    readings: asset.summary.readings,
    model_version: asset.first_model != null,
  };
  let turn = 0;
  const refresh = () => {
    const own = ++turn;
    return charts.show({ asset: status, alerts: asset.alerts, sensors: asset.sensors }, () => own === turn);
  };
  const whole = { ...wholeOf(asset), readings: status.readings };
  const charts = new AssetCharts(root, asset.name, refresh, { series: sourceOf(asset), whole, events: report.judged });
  const chosen = asset.alerts.find(({ id }) => id === address.text("alert"));
  const drawn = refresh().then(() => {
    if (chosen && !address.has("start")) charts.actions.focus(chosen.id);
    else if (address.has("start")) root.scrollIntoView();
  });
  const close = () => {
    turn++;
    charts.close();
  };
  return { drawn, actions: charts.actions, close };
}

async function route() {
  view?.close();
  bookmark.leave();
  const { assets } = report;
  const asset = assets.length > 1 ? assets.find(({ name }) => name === address.text("asset")) : assets[0];
  view = asset ? machineView(asset) : siteView();
  await view.drawn;
  bookmark.restore();
}

main.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (button?.dataset.action === "all") button.parentNode.classList.replace("shortened", "whole");
  else if (button) view.actions[button.dataset.action](button.dataset.value, button);
});
addEventListener("hashchange", route);
fixZone(report.zone.offsets);
route();
