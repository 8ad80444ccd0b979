// The messages and fields that gave no reading, by reason.

import { address, searchBox } from "./address.js";
import { ago, count, empty, get, h, pill, sentence, table, update, when } from "./dom.js";

const OWN = "own_output";

function row(entry, now) {
  const topic = [h("code", entry.topic), entry.field && [" · ", h("code", entry.field)]];
  return h(
    "tr",
    { "data-key": JSON.stringify([entry.topic, entry.field]) },
    h("td.text", topic, entry.reason === OWN && h("span.muted", " and the like")),
    h("td.text", sentence(entry.detail)),
    h("td.text", entry.sample === null ? h("span.muted", "Not shown: it may hold a secret") : h("code", entry.sample)),
    h("td", { title: when(entry.last) }, ago(entry.last, now)),
    h("td", count(entry.count, "time")),
  );
}

function group(reason, rows, rejected) {
  return h(
    "section.reason",
    { "data-key": reason },
    h("h2", sentence(reason.replaceAll("_", " ")), " ", rejected > 0 && pill("warning", `${count(rejected)} rejected`)),
    table(["Topic and field", "Why", "Sample", "Last noted", "Noted"], rows),
  );
}

export function ignoredView(root, refresh) {
  const list = h("div");
  document.title = "Ignored · rbmwatch";
  root.append(
    h("div.bar", h("h1", "What is ignored, and why"), searchBox("Find a topic or a text", refresh)),
    h(
      "p.muted.lead",
      "The latest topics and fields that gave no reading. Most are harmless; a rejected message was malformed or past a limit. Sensors that a model leaves out are on their asset's page.",
    ),
    list,
  );

  function show({ topics, now, daemon: { rejected } }) {
    const search = address.text("search").toLowerCase();
    const found = topics.filter(({ topic, field, detail, sample }) =>
      [topic, field, detail, sample].some((text) => text?.toLowerCase().includes(search)),
    );
    const rank = (reason) => (rejected[reason] ? 0 : reason === OWN ? 2 : 1);
    const reasons = [...new Set(found.map((entry) => entry.reason))].sort((a, b) => rank(a) - rank(b));
    const rows = (reason) => found.filter((entry) => entry.reason === reason).map((entry) => row(entry, now));
    update(
      list,
      reasons.map((reason) => group(reason, rows(reason), rejected[reason])),
      !topics.length && empty("Nothing is ignored", "No message has been passed over since rbmwatch started."),
      topics.length > 0 && !found.length && empty("Nothing matches", "Clear the search to see all that is ignored."),
    );
  }

  return { load: () => get("ignored"), show };
}
