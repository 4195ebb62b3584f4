// Why a run's turns fail, and the rates of its arms.

import { href } from "../address.js";
import { el, pairs, table } from "../dom.js";
import { counted, fault, hedged, joined, number } from "../words.js";
import { copyButton, turnLink } from "./controls.js";
import { bar } from "./outcomes.js";

const RATES = [
  ["naive", "Naive", "Fidelity, with serving failures counted against the model"],
  ["fidelity", "Fidelity", "Turns whose calls parse and name an offered tool, of those answered"],
  ["call_validity", "Validity", "Turns whose calls fit their schemas, of those that attempt a call"],
];
const FEW = 4;

export function diagnoses(summary) {
  const clear = summary.turns ? `Found nothing wrong in ${counted(summary.turns, "turn")}.` : "No turns yet.";
  const all = summary.diagnoses.map((each, at) => diagnosis(each, summary.turns, at === 0));
  const folded = all.length > FEW + 1 ? all.splice(FEW) : [];
  const rest = el("details.others", { "data-name": "others" }, el("summary", `${folded.length} more`), folded);
  return el(
    "section",
    el("h2", "Diagnoses"),
    el("div.card", all.length ? [all, folded.length > 0 && rest] : el("p.clear", clear)),
    summary.notes.map((note) => el("p.note", note)),
  );
}

function diagnosis(found, turns, open) {
  const server = found.stack === "unknown" ? found.upstream : `${found.stack} ${found.stack_version ?? ""}`;
  const steps = found.steps.map(({ words, commands }) => {
    const lines = commands.join("\n");
    return [el("p", words.split("`").map((part, at) => (at % 2 ? el("code", part) : part))), lines && el("div.command", el("pre", lines), copyButton("Copy", () => lines))];
  });
  return el(
    "details.diagnosis",
    { open, "data-name": joined(found.cause, found.blame, found.model, found.upstream) },
    el(
      "summary",
      el("strong", found.headline),
      el("span.tag", fault(found.blame)),
      el("span.soft.model.wide", found.model),
      el("span.share", `${number(found.turns)} of ${counted(turns, "turn")}`),
    ),
    pairs([
      ["Cause", joined(found.cause, found.model, server)],
      ["Evidence", [hedged(found), ...found.notes].join(" ")],
      ["Examples", el("span.examples", found.examples.map(turnLink))],
      ["Fix", steps],
    ]),
  );
}

export function rates(summary, run) {
  if (!summary.groups.length) return null;
  const headings = RATES.map(([, name, title]) => [el("abbr", { title }, name), "figure"]);
  const rows = summary.groups.map((group) =>
    el(
      "tr",
      el(
        "td.arm",
        el("a", { href: href("run", { run, arm: group.arm }), title: group.arm }, joined(group.model, group.channel)),
        el("span.soft", group.stacks.join(", ")),
      ),
      el("td.spread.wide", bar(group.outcomes)),
      el("td.figure.wide", number(group.episodes)),
      el("td.figure.wide", number(group.turns)),
      RATES.map(([key]) => el("td.figure", rate(group[key], key !== "naive"))),
    ),
  );
  const counts = [["Outcomes", "wide"], ["Episodes", "figure.wide"], ["Turns", "figure.wide"]];
  const cautions = Map.groupBy(summary.cautions, (caution) => caution.headline);
  return el(
    "section",
    el("h2", "Rates", el("span.soft", "means over episodes, with 95% intervals")),
    el("div.card", table("rates", [["Arm"], ...counts, ...headings], rows)),
    [...cautions].map(([headline, about]) =>
      el("p.note", { title: about.map((each) => each.particulars).join("\n") }, headline),
    ),
  );
}

function rate(found, withInterval) {
  if (!found) return el("span.soft", "not measured");
  const interval = ` ${Math.round(found.low * 100)}–${Math.round(found.high * 100)}`;
  return [el("b", found.mean), withInterval && el("span.soft", interval)];
}
