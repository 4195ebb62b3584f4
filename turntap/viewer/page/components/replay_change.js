// Draws what each arm of a replay changed, paired turn by turn with its source. A count links to its turns.

import { definitionList, el, table } from "../dom.js";
import { formatNumber } from "../format.js";
import { href } from "../routes.js";
import { outcomeLabel } from "./outcomes.js";

const HEADINGS = [
  ["Rate"],
  ["A", "number"],
  ["B", "number"],
  ["Change", "number"],
  ["95% interval", "number.wide-only"],
  ["Verdict", "wide-only"],
  ["Fixed", "number"],
  ["Broken", "number"],
];

export function replayChange({ source, arms, warnings, joins_episodes: joins }, run) {
  if (!source) {
    const why = "The run that this one replays is not in this database, so no turn can be called fixed or broken.";
    return el("section.replay-change", el("h2", "Change from the source"), el("p.empty", why));
  }
  const sides = el("span.muted", "A is ", el("a", { href: href("run", { run: source }) }, source), ", and B is an arm of this replay");
  return el(
    "section.replay-change",
    el("h2", "Change from the source", sides),
    warnings.map((warning) => el("p.caution", warning)),
    el("div.card", arms.map((arm) => armChange(arm, run, arms.length === 1))),
    joins && el("p.note", "Here the source’s arms and repeats of one task, case or episode count as one episode."),
  );
}

function armChange({ arm, scope, rates, transitions, differences, notes, warnings }, run, open) {
  function turnsLink(rate, change, noun = "") {
    const count = rate.change?.[change];
    if (count == null) return null;
    const text = `${formatNumber(count)}${noun}`;
    const to = href("run", { run, arm, change: rate.name === "healthy" ? change : `${change}:${rate.name}` });
    return count ? el("a", { href: to }, text) : el("span.muted", text);
  }
  const row = (rate) =>
    el(
      "tr",
      el("td", rate.label, el("span.narrow-only", verdictTag(rate))),
      el("td.number", rate.a),
      el("td.number", rate.b),
      el("td.number", el("b", rate.change?.points ?? "-"), el("span.muted.narrow-only", rate.change?.interval)),
      el("td.number.muted.wide-only", rate.change?.interval),
      el("td.wide-only", verdictTag(rate)),
      el("td.number", turnsLink(rate, "fixed")),
      el("td.number", turnsLink(rate, "broken")),
    );
  const healthy = rates.find((rate) => rate.name === "healthy");
  const pairs = transitions.map(([a, b, count]) =>
    el("tr", el("td", outcomeLabel(a)), el("td", a === b ? el("span.muted", "the same") : outcomeLabel(b)), el("td.number", formatNumber(count))),
  );
  return el(
    "details.arm-change",
    { open, "data-name": `change ${arm}` },
    el(
      "summary",
      el("strong", arm),
      el("span.headline", el("span.muted", "healthy "), `${healthy.a} → ${healthy.b}`),
      verdictTag(healthy),
      el("span.counts", turnsLink(healthy, "fixed", " fixed"), turnsLink(healthy, "broken", " broken")),
    ),
    el(
      "div.arm-detail",
      el("p.note", scope),
      el("div.scrolls", table("paired", HEADINGS, rates.map(row))),
      notes.map((note) => el("p.note", note)),
      warnings.map((warning) => el("p.caution", warning)),
      el(
        "div.beside",
        pairs.length > 0 && table("transitions", [["Outcome in A"], ["In B"], ["Pairs", "number"]], pairs),
        differences.length > 0 && el("div", el("h3.muted", "What differs"), definitionList(differences.map(([name, a, b]) => [name, `${a} → ${b}`]))),
      ),
    ),
  );
}

function verdictTag({ change }) {
  return el("span.tag", { "data-verdict": change?.verdict }, change?.verdict ?? "not measured");
}
