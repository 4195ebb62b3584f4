// Draws a run's diagnoses, and the table of its arms' rates.

import { definitionList, el, table } from "../dom.js";
import { blameText, counted, evidenceText, formatNumber, joined } from "../format.js";
import { href } from "../routes.js";
import { copyButton, turnLink } from "./controls.js";
import { outcomeBar } from "./outcomes.js";

const RATES = [
  ["healthy", "Healthy", "Turns in which nothing went wrong, whoever’s fault"],
  ["naive", "Naive", "Fidelity, with serving failures counted against the model"],
  ["fidelity", "Fidelity", "Turns whose calls parse and name an offered tool, of those answered"],
  ["call_validity", "Validity", "Turns whose calls fit their schemas, of those that attempt a call"],
];
const TASK_SUCCESS = ["task_success", "Task success", "Plays in which the harness, or its check, exited with 0"];
const MAX_UNFOLDED = 4;

export function diagnoses(summary) {
  const all = summary.diagnoses.map((each, index) => diagnosis(each, summary.turns, index === 0));
  const folded = all.length > MAX_UNFOLDED + 1 ? all.splice(MAX_UNFOLDED) : [];
  const rest = el("details.others", { "data-name": "others" }, el("summary", `${folded.length} more`), folded);
  return el(
    "section",
    el("h2", "Diagnoses"),
    el(
      "div.card",
      summary.failed_tasks && failedTasks(summary.failed_tasks),
      all.length ? [all, folded.length > 0 && rest] : el("p.clear", noDiagnosis(summary)),
    ),
    summary.notes.map((note) => el("p.note", note)),
  );
}

function failedTasks({ headline, arms, advice, command }) {
  return el(
    "details.diagnosis",
    { open: true, "data-name": "failed tasks" },
    el("summary", el("strong", headline)),
    definitionList([
      ["Failed", arms.map(({ name, share, evidence }) => el("p", `${name}: ${share} (${evidence.join(", ")})`))],
      ["Note", advice.join(" ")],
      ["Output", el("div.command", el("pre", command), copyButton("Copy", () => command))],
    ]),
  );
}

function noDiagnosis({ turns, missing, failed_tasks: failed }) {
  if (failed && !missing) return turns ? `No fault was found in ${counted(turns, "turn")}.` : "No turns.";
  if (!missing) return turns ? `Found nothing wrong in ${counted(turns, "turn")}.` : "No turns yet.";
  const rest = turns ? ` No fault was found in the rest: ${counted(turns, "turn")}.` : "";
  return `${counted(missing, "exchange")} could not be checked.${rest}`;
}

function diagnosis(found, turns, open) {
  const server = found.stack === "unknown" ? found.upstream : `${found.stack} ${found.stack_version ?? ""}`;
  const steps = found.steps.map(({ words, commands }) => {
    const lines = commands.join("\n");
    const text = words.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
    return [el("p", text), lines && el("div.command", el("pre", lines), copyButton("Copy", () => lines))];
  });
  const symptoms = Object.entries(found.symptoms).map(([code, count]) => `${code} (${counted(count, "turn")})`);
  return el(
    "details.diagnosis",
    { open, "data-name": joined(found.reason, found.blame, found.model, found.upstream) },
    el(
      "summary",
      el("strong", found.headline),
      el("span.tag", blameText(found.blame)),
      el("span.muted.model.wide-only", found.model),
      el("span.share", `${found.repaired ? "repaired in " : ""}${formatNumber(found.turns)} of ${counted(turns, "turn")}`),
    ),
    definitionList([
      ["Cause", joined(found.reason, found.model, server)],
      ["Evidence", [evidenceText(found), ...found.notes].join(" ")],
      ["Where", found.where && el("code", found.where)],
      ["Leads to", symptoms.join(", ")],
      ["Examples", el("span.examples", found.examples.map(turnLink))],
      ["Fix", steps],
    ]),
  );
}

export function rates(summary, run) {
  if (!summary.groups.length) return null;
  const isStudy = summary.groups.some((group) => group.task_success);
  const shown = isStudy ? [TASK_SUCCESS, ...RATES] : RATES;
  const headings = shown.map(([, name, title]) => [el("abbr", { title }, name), "number"]);
  const rows = summary.groups.map((group) =>
    el(
      "tr",
      el(
        "td.arm",
        el("a", { href: href("run", { run, arm: group.arm }), title: group.arm }, joined(group.model, group.channel)),
        el("span.muted", joined(group.stacks.join(", "), group.endings.map(([name, count]) => `${count} ${name}`).join(", "))),
      ),
      el("td.bar-cell.wide-only", outcomeBar(group.outcomes)),
      el("td.number.wide-only", formatNumber(group.episodes)),
      el("td.number.wide-only", formatNumber(group.turns)),
      shown.map(([key]) => el("td.number", rate(group[key], key !== "naive"))),
    ),
  );
  const counts = [["Outcomes", "wide-only"], ["Episodes", "number.wide-only"], ["Turns", "number.wide-only"]];
  const warnings = Map.groupBy(summary.cautions, (warning) => warning.headline);
  return el(
    "section",
    el("h2", "Rates", el("span.muted", `means over ${isStudy ? "tasks" : "episodes"}, with 95% intervals`)),
    el("div.card", table("rates", [["Arm"], ...counts, ...headings], rows)),
    [...warnings].map(([headline, group]) =>
      el("p.note", { title: group.map((each) => each.particulars).join("\n") }, headline),
    ),
  );
}

function rate(found, withInterval) {
  if (!found) return el("span.muted", "not measured");
  const interval = ` ${Math.round(found.low * 100)}–${Math.round(found.high * 100)}`;
  return [el("b", found.mean), withInterval && el("span.muted", interval)];
}
