// The table of a turn's tabs. A tab has the name of the endpoint that gives its data.

import { changes } from "./changes_tab.js";
import { conversation } from "./conversation_tab.js";
import { raw } from "./raw_tab.js";
import { replays } from "./replays_tab.js";
import { tools } from "./tools_tab.js";

// `draw` takes `(data, params)`. A tab with `when` is listed only if `when(turn)`. The keys 1 to 9 open them in this order.
export const TABS = new Map([
  ["conversation", { draw: conversation }],
  ["tools", { draw: tools }],
  ["changes", { draw: changes }],
  ["raw", { draw: raw }],
  ["replays", { draw: replays }],
]);
