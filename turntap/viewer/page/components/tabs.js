// The table of a turn's tabs. A tab has the name of the endpoint that gives its data.

import { cache } from "./cache_tab.js";
import { changes } from "./changes_tab.js";
import { conversation } from "./conversation_tab.js";
import { prompt } from "./prompt_tab.js";
import { raw } from "./raw_tab.js";
import { repair } from "./repair_tab.js";
import { replays } from "./replays_tab.js";
import { tools } from "./tools_tab.js";

// `draw` takes `(data, params)`. A tab with `when` is listed only if `when(turn)`. The keys 1 to 9 open them in this order.
export const TABS = new Map([
  ["conversation", { draw: conversation }],
  ["tools", { draw: tools }],
  ["changes", { draw: changes }],
  ["raw", { draw: raw }],
  ["replays", { draw: replays }],
  ["prompt", { draw: prompt }],
  ["cache", { draw: cache, when: (turn) => turn.findings.some((each) => each.code === "cache_broken") }],
  ["repair", { draw: repair, when: (turn) => turn.live_repairs.length > 0 || turn.attempts.some((each) => each.link === "repair") }],
]);
