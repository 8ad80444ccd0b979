// Picks the view that the address asks for, keeps it fresh, and shows what is wrong with the daemon itself.

import { address, Bookmark } from "./address.js";
import { assetView } from "./asset.js";
import { tell } from "./deeds.js";
import { count, h, sentence, update, when } from "./dom.js";
import { fleetView } from "./fleet.js";
import { ignoredView } from "./ignored.js";
import { isOperator, putAway, takeKey } from "./keys.js";

const PERIOD = 2000;
const main = document.querySelector("main");
const lock = document.getElementById("lock");
const bookmark = new Bookmark();
let view, timer, lastAnswer;
let turn = 0;

function problemsOf(daemon) {
  const { broker, alert_broker: sink } = daemon;
  const waiting = Object.values(daemon.outbox).reduce((sum, length) => sum + length, 0);
  const stuck = waiting && lastAnswer?.daemon.outbox && Object.values(lastAnswer.daemon.outbox).some(Boolean);
  return [
    !daemon.healthy && [
      "warning",
      "Scoring has stalled.",
      "Nothing is being watched. See the log, and restart rbmwatch.",
    ],
    (!broker.connected || broker.problem) && [
      "warning",
      `Not hearing ${broker.address}.`,
      `${sentence(broker.detail)}. Faults may go unnoticed, and the states below may be out of date.`,
    ],
    sink && !sink.connected && ["warning", `Alerts cannot reach ${sink.address}.`, `${sentence(sink.detail)}.`],
    daemon.troubles.takeover && ["warning", "Another client takes the session.", `${daemon.troubles.takeover}.`],
    daemon.troubles.dropped && ["warning", "The broker dropped messages.", `${daemon.troubles.dropped}.`],
    daemon.behind && [
      "info",
      "Messages arrive faster than they are handled.",
      "Alerts come late, and the broker drops what overflows its queue.",
    ],
    daemon.store_problem && [
      "warning",
      "Readings are not being stored.",
      `${sentence(daemon.store_problem)}; ${count(daemon.unstored, "reading")} lost so far. Scoring and alerts go on from memory.`,
    ],
    daemon.thinning && ["info", "History is being thinned.", daemon.thinning],
    daemon.reload_problem && [
      "info",
      "The new configuration was refused.",
      `The old one still applies: ${daemon.reload_problem}`,
    ],
    stuck && ["info", `${count(waiting, "alert message")} not yet delivered.`, "rbmwatch keeps trying."],
    daemon.undelivered && ["info", `${count(daemon.undelivered, "alert message")} dropped.`, "The outbox was full."],
  ].filter(Boolean);
}

function show(problems, tone, text) {
  update(
    document.getElementById("problems"),
    problems.map(([tone, title, text]) => h(`p.${tone}`, h("b", title), " ", h("span", text))),
  );
  update(document.getElementById("link"), h("span", h(`span.dot.${tone}`), text));
}

async function refresh() {
  const [own, began] = [++turn, performance.now()];
  const current = () => own === turn;
  clearTimeout(timer);
  try {
    const refusal = await takeKey();
    if (refusal) tell(`${sentence(refusal)}.`, true);
    lock.hidden = !isOperator();
    // The way back to the fleet keeps its search and filter.
    if (!address.has("asset") && !address.has("ignored"))
      document.getElementById("to-fleet").href = location.hash || "#";
    const answer = await view.load();
    if (!current()) return;
    const { broker, instance } = answer.daemon;
    const hearing = broker.connected && !broker.problem;
    show(
      problemsOf(answer.daemon),
      hearing ? "normal" : "alerting",
      `${instance ? `${instance} · ` : ""}${hearing ? "Listening to" : "Not hearing"} ${broker.address}`,
    );
    document.body.classList.remove("lost");
    lastAnswer = answer;
    await view.show(answer, current);
    if (current()) bookmark.restore();
  } catch (error) {
    if (!current()) return;
    const since = lastAnswer ? `What is shown dates from ${when(lastAnswer.now)}. ` : "";
    show(
      [
        [
          "warning",
          error.status ? "The page could not be updated." : "rbmwatch does not answer.",
          `${error.status ? `${sentence(error.message)}. ` : ""}${since}Trying again…`,
        ],
      ],
      "alerting",
      "No answer",
    );
    document.body.classList.add("lost");
    if (!error.status) console.warn(error);
  }
  // A daemon that is slow to answer is busy, and is asked less often.
  const pause = Math.min(Math.max(PERIOD, 10 * (performance.now() - began)), 30000);
  if (current()) timer = setTimeout(() => document.hidden || refresh(), pause);
}

function route() {
  const root = h("div");
  view?.close?.();
  bookmark.leave();
  main.replaceChildren(root);
  view = address.has("asset")
    ? assetView(root, refresh, address.text("asset"))
    : address.has("ignored")
      ? ignoredView(root, refresh)
      : fleetView(root, refresh);
  document.getElementById("to-fleet").setAttribute("aria-current", !address.has("ignored"));
  document.getElementById("to-ignored").setAttribute("aria-current", address.has("ignored"));
  refresh();
}

main.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  if (button) view.actions[button.dataset.action](button.dataset.value, button);
});
lock.onclick = () => {
  putAway(null);
  refresh();
};
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
route();
