// Commands to be copied into a shell.

import { h } from "./dom.js";

const MEANINGS = {
  accept: "It is normal: accept it",
  confirm: "It is a fault: never learn it",
  silence: "Silence it for two hours",
  unsilence: "End the silence",
};

export function commands(lines) {
  const row = ([verb, line]) =>
    line &&
    h(
      "div.command",
      { "data-key": verb },
      h("span", MEANINGS[verb]),
      h("code", { "data-verb": verb }, line),
      h("button", { "data-action": "copy" }, "Copy"),
    );
  return Object.entries(lines).map(row);
}

export async function copy(_, button) {
  const code = button.previousSibling;
  getSelection().selectAllChildren(code);
  // Over plain HTTP on a network there is no clipboard API.
  const copied = navigator.clipboard
    ? await navigator.clipboard.writeText(code.textContent).then(
        () => true,
        () => false,
      )
    : document.execCommand("copy");
  if (copied) button.textContent = "Copied";
}
