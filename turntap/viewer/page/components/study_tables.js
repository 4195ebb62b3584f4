// Draws a study's table of model by channel, one for each server. A count links to the plays that it counts.

import { el } from "../dom.js";
import { counted } from "../format.js";
import { href } from "../routes.js";

const MAIN_ROW = "task success";
const COUNTS_PLAYS = /^(ended|failed): /;

export function studyTables({ tables, notes, warnings }, run) {
  const about = el("details.about", { "data-name": "about the study" }, el("summary", "What the rows mean"), notes.map((note) => el("p.note", note)));
  return el(
    "section.study",
    el("h2", "Study", el("span.muted", "means over tasks, with 95% intervals"), tables.length > 0 && el("a", { href: href("plays", { run }) }, "All plays")),
    warnings.map((warning) => el("p.caution", warning)),
    tables.length ? [el("div.study-tables", tables.map((each) => serverTable(each, run))), about] : el("p.empty", "No play has finished yet."),
  );
}

function serverTable({ title, tasks, channels, models }, run) {
  const rows = ({ name, groups, rows: own }) =>
    el(
      "tbody",
      el("tr.model-row", el("th", { scope: "rowgroup" }, name), channels.map((channel) => el("th.number", { scope: "col" }, channel))),
      own.map(([label, ...cells]) =>
        el(
          label === MAIN_ROW ? "tr.main-row" : "tr",
          el("th", { scope: "row" }, label),
          cells.map((text, index) => el("td.number", cell(label, text, groups[index], run))),
        ),
      ),
    );
  return el(
    "div.card",
    { style: { flexBasis: `${200 + 130 * channels.length}px` } },
    el("h3", title, el("span.muted", counted(tasks, "task"))),
    el("div.scrolls", { tabindex: 0 }, el("table", models.map(rows))),
  );
}

function cell(label, text, group, run) {
  if (!group || text === "0" || text === "not measured") return el("span.muted", text);
  const [, mean, interval] = text.match(/^(\S+) \((.*)\)$/) ?? [];
  const shown = mean ? [el("b", mean), " ", el("span.muted.interval", interval)] : text;
  const row = COUNTS_PLAYS.test(label) && label;
  return row || label === "plays" ? el("a", { href: href("plays", { run, group, row }) }, shown) : shown;
}
