// Marks the turns that a replay fixed or broke. Each has a sign, so colour is never the only cue.

import { el } from "../dom.js";

export const changeTag = (change) => change && el("span.tag.turn-change", { "data-change": change }, change);

export function changeLegend() {
  const swatch = (change) => el("span.mark", { "data-outcome": "native_call", "data-change": change, "aria-hidden": "true" });
  return ["fixed", "broken"].map((change) => el("span.named", swatch(change), change));
}
