// Draws the table of a run's rates, with a row for each arm.

import { el, table } from "../dom.js";
import { formatNumber, joined } from "../format.js";
import { href } from "../routes.js";
import { outcomeBar } from "./outcomes.js";

const RATES = [
  ["healthy", "Healthy", "Turns in which nothing went wrong, whoever’s fault"],
  ["naive", "Naive", "Fidelity, with serving failures counted against the model"],
  ["fidelity", "Fidelity", "Turns whose calls parse and name an offered tool, of those answered"],
  ["call_validity", "Validity", "Turns whose calls fit their schemas, of those that attempt a call"],
];
const TASK_SUCCESS = ["task_success", "Task success", "Plays in which the harness, or its check, exited with 0"];

/** Draws every arm's rates, or those of `arm` alone. `route` has the parameters that each link keeps. */
export function rates(summary, route, arm = null) {
  const groups = summary.groups.filter((group) => !arm || group.arm === arm);
  if (!groups.length) return null;
  const isStudy = groups.some((group) => group.task_success);
  const shown = isStudy ? [TASK_SUCCESS, ...RATES] : RATES;
  const headings = shown.map(([, name, title]) => [el("abbr", { title }, name), "number"]);
  const rows = groups.map((group) =>
    el(
      "tr",
      el(
        "td.arm",
        el("a", { href: href("run", { ...route, arm: group.arm }), title: group.arm }, group.label),
        el("span.muted", joined(group.stacks.join(", "), group.endings.map(([name, count]) => `${count} ${name}`).join(", "))),
      ),
      el("td.bar-cell.wide-only", outcomeBar(group.outcomes)),
      el("td.number.wide-only", formatNumber(group.episodes)),
      el("td.number.wide-only", formatNumber(group.turns)),
      shown.map(([key]) => el("td.number", rate(group[key], key !== "naive"))),
    ),
  );
  const counts = [["Outcomes", "wide-only"], ["Episodes", "number.wide-only"], ["Turns", "number.wide-only"]];
  const hidden = new Set(summary.groups.filter((group) => !groups.includes(group)).map((group) => group.name));
  const warnings = Map.groupBy(summary.cautions.filter((each) => !hidden.has(each.subject)), (each) => each.headline);
  const method = `means over ${isStudy ? "tasks" : "episodes"}, with 95% intervals`;
  return el(
    "section",
    el("h2", "Rates", el("span.muted", arm ? `of ${summary.selected ? "the arm’s selected turns" : "the whole arm"}: ${method}` : method)),
    el("div.card", table("rates", [["Arm"], ...counts, ...headings], rows)),
    [...warnings].map(([headline, group]) =>
      el("p.note", { title: group.map((each) => each.particulars).join("\n") }, headline),
    ),
  );
}

function rate(found, withInterval) {
  if (!found) return el("span.muted", "not measured");
  return [el("b", found.mean), withInterval && el("span.muted", ` ${found.interval}`)];
}
