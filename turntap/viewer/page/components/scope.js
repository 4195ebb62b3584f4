// The controls that narrow a page to a window of time or to some episodes. Their values are kept in the address.

import { el } from "../dom.js";
import { href } from "../routes.js";

const NAMES = ["since", "until", "episode", "last"];
const TIME_HELP = "A date, an ISO time, or an age such as 2h. With no zone, it is in that of turntap’s machine.";

/** Returns those of a route's parameters that narrow it. */
export const pickScope = (params) => Object.fromEntries(NAMES.filter((name) => params[name]).map((name) => [name, params[name]]));
export const hasScope = (params) => NAMES.some((name) => params[name]);

/** `clearLabel` names the link that shows everything again. */
export function scopeControls(view, params, clearLabel) {
  const shown = (name) => params[name]?.replaceAll("\n", ", ") ?? ""; // several episodes have a line each
  const linkWith = (changed) => href(view, { ...params, before: null, start: null, ...changed });
  function apply() {
    const typed = boxes.filter((box) => box.value !== shown(box.name)).map((box) => [box.name, box.value.trim()]);
    location.assign(linkWith({ ...Object.fromEntries(typed), last: last.checked && "1" }));
  }
  const keydown = (event) => event.key === "Enter" && !event.isComposing && apply();
  const box = (name, placeholder, title) =>
    el("input", { type: "text", name, value: shown(name), placeholder, title, keydown, autocomplete: "off", spellcheck: "false" });
  const boxes = [box("since", "2h, or a date", TIME_HELP), box("until", "now", TIME_HELP), box("episode", "label or id")];
  const last = el("input", { type: "checkbox", name: "last", checked: Boolean(params.last), change: apply });
  const cleared = Object.fromEntries(NAMES.map((name) => [name, null]));
  return el(
    "div.scope",
    { role: "group", "aria-label": "Select turns" },
    ["Since", "Until", "Episode"].map((label, index) => el("label.field", el("span.muted", label), boxes[index])),
    el("label", last, "Newest only"),
    el("button.button", { click: apply }, "Apply"),
    hasScope(params) && el("a.button", { href: linkWith(cleared) }, clearLabel),
  );
}

export const scopeNote = (message) => message && el("p.scope-note", { role: "status" }, message);
