// Building the page. Names come from the network, so text only ever becomes a text node, never markup.

import { written } from "./clock.js";

const SVG = new Set(["svg", "polyline", "line"]);

export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// Changes only what differs, so that an update disturbs neither focus, nor a selection, nor a click under way.
// An element with a `data-key` stays the same element wherever it moves. The others are matched in order.
export function update(parent, ...children) {
  const keyOf = (node) => node.dataset?.key;
  const keyed = new Map([...parent.children].filter(keyOf).map((old) => [keyOf(old), old]));
  const others = [...parent.childNodes].filter((old) => !keyOf(old));
  const nodes = present(children).map((child) => (child instanceof Node ? child : new Text(child)));
  arrange(
    parent,
    nodes.map((node) => patched(keyOf(node) ? keyed.get(keyOf(node)) : others.shift(), node)),
  );
}

function patched(old, node) {
  if (old?.isEqualNode(node)) return old;
  if (old?.nodeName !== node.nodeName || node.nodeType === Node.TEXT_NODE) return node;
  for (const { name } of [...old.attributes])
    if (name !== "open" && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) old.setAttribute(name, value);
  update(old, [...node.childNodes]);
  return old;
}

// Makes `nodes` the children. An element loses the focus when it is moved, so the others move around that one.
export function arrange(parent, nodes) {
  const wanted = new Set(nodes);
  for (const old of [...parent.childNodes]) if (!wanted.has(old)) old.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

export const pill = (tone, text = tone) => h(`span.pill.${tone}`, text);
export const empty = (title, ...text) => h("div.card.empty", h("h3", title), h("p", ...text));
export const table = (heads, rows) =>
  h(
    "div.card.sheet",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          heads.map((head) => h("th", head)),
        ),
      ),
      h("tbody", rows),
    ),
  );
export const count = (number, noun = "") =>
  `${number.toLocaleString("en")} ${noun}${noun && number !== 1 ? "s" : ""}`.trim();
export const sentence = (text) => text?.replace(/^(?!rbmwatch)./, (first) => first.toUpperCase());
export const seconds = (time) => (time ? Date.parse(time) / 1000 : null);
export const when = (time) => written(new Date(time) / 1000);

export function duration(length) {
  const [size, unit] = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
  ].find(([size]) => length >= 2 * size) ?? [1, "s"];
  return `${Math.round(length / size)} ${unit}`;
}

export function ago(time, now) {
  const age = seconds(now) - seconds(time);
  return !time ? "never" : age < 5 ? "just now" : `${duration(age)} ago`;
}

export const learning = (asset) =>
  asset.waiting &&
  h("div.muted", h("progress", { value: asset.progress, "aria-label": "Learning" }), sentence(asset.waiting));

export const labels = (asset) => Object.entries(asset.labels).map(([name, value]) => h("span.label", `${name}: ${value}`));

export const get = (path, query, timeout) => ask("GET", path, query, { timeout });

export async function ask(method, path, query = {}, { key, timeout = 20000 }) {
  // Built from the origin, because fetch refuses an address that carries a password.
  const url = new URL(`api/${path}?${new URLSearchParams(query)}`, location.origin + location.pathname);
  const headers = key ? { "X-Rbmwatch-Key": key } : {};
  const response = await fetch(url, { method, headers, signal: AbortSignal.timeout(timeout) });
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({}));
  throw Object.assign(new Error(error ?? `HTTP ${response.status}`), { status: response.status });
}
