// Draws a run's diagnoses.

import { definitionList, el } from "../dom.js";
import { blameText, counted, evidenceText, formatNumber, joined } from "../format.js";
import { copyButton, turnLink } from "./controls.js";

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
      summary.server_changes.map(serverChange),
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

function serverChange({ headline, model, arm, before, after, fields, steps }) {
  return el(
    "details.diagnosis",
    { open: true, "data-name": joined("server change", arm, after.turn) },
    el("summary", el("strong", headline), el("span.muted.model", { title: arm }, el("bdi", model))),
    definitionList([
      ...fields.map(([label, words]) => [label[0].toUpperCase() + label.slice(1), words]),
      ["Turns", el("span.examples", "last before ", turnLink(before.turn), " first after ", turnLink(after.turn))],
      ["Fix", fixSteps(steps)],
    ]),
  );
}

function fixSteps(steps) {
  return steps.map(({ words, commands }) => {
    const lines = commands.join("\n");
    const text = words.split("`").map((part, index) => (index % 2 ? el("code", part) : part));
    return [el("p", text), lines && el("div.command", el("pre", lines), copyButton("Copy", () => lines))];
  });
}

function noDiagnosis({ turns, missing, selected, failed_tasks: failed }) {
  if (selected && !turns && !missing) return "No turn is selected, so nothing was checked.";
  const size = counted(turns, selected ? "selected turn" : "turn");
  if (failed && !missing) return turns ? `No fault was found in ${size}.` : "No turns.";
  if (!missing) return turns ? `Found nothing wrong in ${size}.` : "No turn has finished yet.";
  const rest = turns ? ` No fault was found in the rest: ${size}.` : "";
  return `${counted(missing, "exchange")} could not be checked.${rest}`;
}

function diagnosis(found, turns, open) {
  const server = found.stack === "unknown" ? found.upstream : `${found.stack} ${found.stack_version ?? ""}`;
  const symptoms = Object.entries(found.symptoms).map(([code, count]) => `${code} (${counted(count, "turn")})`);
  return el(
    "details.diagnosis",
    { open, "data-name": joined(found.reason, found.blame, found.model, found.upstream, found.example_arm) },
    el(
      "summary",
      el("strong", found.headline),
      el("span.tag", blameText(found.blame)),
      el(found.example_arm ? "span.muted.model" : "span.muted.model.wide-only", { title: found.model }, el("bdi", found.example_arm ? `example: ${found.example_arm}` : found.model)),
      el("span.share", `${found.repaired ? "repaired in " : ""}${formatNumber(found.turns)} of ${counted(turns, "turn")}`),
    ),
    definitionList([
      ["Cause", joined(found.reason, found.model, server)],
      ["Evidence", [evidenceText(found), ...found.notes].join(" ")],
      ["Where", found.where && el("code", found.where)],
      ["Leads to", symptoms.join(", ")],
      ["Examples", el("span.examples", found.examples.map(turnLink))],
      ["Fix", fixSteps(found.steps)],
    ]),
  );
}
