// The keys that let this browser act. A link brings one; it is kept here, and taken out of the address at once, so
// that an address which is passed on gives no power.

import { address } from "./address.js";
import { ask } from "./dom.js";

// The operator's lasts until it is put away, and that of one alert as long as its tab.
const unsaved = {};
function place(alert) {
  try {
    return alert ? sessionStorage : localStorage;
  } catch {
    return unsaved; // the browser is set to store nothing
  }
}
const name = (alert) => `rbmwatch ${location.pathname} ${alert ?? "operator"}`;
const held = (alert) => place(alert)[name(alert)];

export const keyFor = (alert) => held(null) ?? held(alert);
export const isOperator = () => !!held(null);
export const putAway = (alert) => delete place(alert)[name(alert)];

// The daemon is asked first, or a link with a wrong key would displace the right one.
export async function takeKey() {
  const key = address.text("key");
  if (!key) return;
  try {
    const { alert } = await ask("GET", "key", {}, { key: encodeURI(key) });
    place(alert)[name(alert)] = key;
  } catch (error) {
    if (error.status !== 403) throw error; // it stays in the address, for the next try
    address.change({ key: null });
    return error.message;
  }
  address.change({ key: null });
}
