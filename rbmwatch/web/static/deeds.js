// What an operator can do to an alert or an asset: the buttons, and what pressing them does.

import { address } from "./address.js";
import { ask, h, sentence, update, when } from "./dom.js";
import { isOperator, keyFor, putAway } from "./keys.js";

const DEEDS = {
  // The button, what the history calls it, and what is said once it is done.
  ack: ["Acknowledge", "Acknowledged", "It stays open, without reminders."],
  confirm: ["Confirm: a real fault", "Confirmed as a fault", "It will never be learned."],
  accept: ["Accept: this is normal", "Accepted as normal", "Undo takes that back."],
  undo: ["Undo", "Undone", ""],
  silence: ["Silence", "Silenced", "No new alerts are sent, and nothing is learned."],
  unsilence: ["End the silence", "Silence ended", ""],
};
const UNDOES = { ack: "Undo acknowledge", confirm: "Undo confirm", accept: "Undo accept" };
const SILENCES = { "2h": "2 hours", "8h": "8 hours", "1d": "1 day", "7d": "7 days" };
let fading;

const button = (action, value, text) =>
  h("button", { "data-action": action, "data-value": value, "data-key": `${action} ${value}` }, text);

export function tell(text, failed = false) {
  const place = document.getElementById("outcome");
  clearTimeout(fading);
  update(place, h(`p.${failed ? "warning" : "normal"}`, text));
  fading = setTimeout(() => update(place), failed ? 20000 : 6000);
}

export function alertButtons({ id, offers, undoes }) {
  const text = (deed) => (deed === "undo" ? UNDOES[undoes] : DEEDS[deed][0]);
  return keyFor(id) && offers.map((deed) => button(deed, id, text(deed)));
}

export function actionLog({ actions }) {
  const line = ({ time, name, origin }) => h("li", h("b", DEEDS[name][1]), ` ${when(time)}, from ${origin}`);
  return actions.length > 0 && h("ol.log.muted", actions.map(line));
}

export function silenceButtons({ silenced_until }) {
  if (!isOperator()) return null;
  return h(
    "div.bar.silence",
    h("span.muted", silenced_until ? "From now, silence it for" : "Working on the machine? Silence it for"),
    h(
      "div.buttons",
      Object.entries(SILENCES).map(([length, text]) => button("silence", length, text)),
      silenced_until && button("silence", "0s", DEEDS.unsilence[0]),
    ),
  );
}

export function howToAct(command) {
  return (
    !isOperator() &&
    h(
      "details.locked",
      { "data-key": "locked" },
      h("summary.muted", "To answer any alert or silence this asset, you need the operator's link"),
      h("p.muted", "Run this where rbmwatch runs, and open the link that it prints:"),
      h("code", command),
    )
  );
}

function agreed(alert) {
  const choice = (value, text, more) => h("button", { value, ...more }, text);
  const dialog = h(
    "dialog.card",
    { "aria-label": "Accept as normal?" },
    h("h2", "Accept as normal?"),
    h("p", h("b", (!alert.end && alert.latest?.summary) || alert.summary)),
    h("p", alert.lesson),
    h("div.buttons.deeds", choice("", "Cancel", { autofocus: "" }), choice("yes", "Accept")),
  );
  dialog.onclick = ({ target }) => target.matches("button") && dialog.close(target.value);
  addEventListener("hashchange", () => dialog.close(), { once: true });
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue))).finally(() => dialog.remove());
}

// `alerts` gives those on the page.
export function deedActions(name, alerts, refresh) {
  let busy = false;

  async function post(deed, path, query, id) {
    if (busy) return; // the second tap of a double one might land on Undo
    busy = true;
    try {
      await ask("POST", path, query, { key: keyFor(id) });
      tell(`${DEEDS[deed][1]}. ${DEEDS[deed][2]}`);
      if (deed === "accept") address.change({ alert: id }); // it closes, and stays in view
    } catch (error) {
      if (error.status === 403) putAway(isOperator() ? null : id);
      const unknown = "rbmwatch did not answer, so that may not have been done.";
      tell(error.status ? `${sentence(error.message)}.` : unknown, true);
    }
    await Promise.race([refresh(), new Promise((resolve) => setTimeout(resolve, 1000))]);
    busy = false;
  }

  const onAlert = (deed) => (id) => post(deed, `alerts/${encodeURIComponent(id)}/${deed}`, {}, id);
  return {
    ack: onAlert("ack"),
    confirm: onAlert("confirm"),
    undo: onAlert("undo"),
    accept: async (id) => (await agreed(alerts().find((alert) => alert.id === id))) && onAlert("accept")(id),
    silence: (length) => post(length === "0s" ? "unsilence" : "silence", "silence", { name, for: length }),
  };
}
