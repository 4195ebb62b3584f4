// Draws a turn's Prompt tab: what the server lost, what fills the context, and the text that the model got.

import { el, showMoreButton } from "../dom.js";
import { counted, formatNumber, formatTime } from "../format.js";
import { contextFill } from "./context_fill.js";
import { copyButton } from "./controls.js";
import { foldedPieces } from "./text.js";

const SHOWN_LOST = 6;
const [FIRST_ROWS, LAST_ROWS] = [12, 12];

const lostPart = ({ what, where, detail, harmless }) =>
  el("p.lost-part", el(harmless ? "span.tag" : "span.tag.bad", what), el("code", where), el("span", detail));

/** Draws the first items, and a button for the rest. */
function firstFew(items, draw, noun) {
  const rest = items.slice(SHOWN_LOST);
  if (rest.length < 2) return items.map(draw);
  return [items.slice(0, SHOWN_LOST).map(draw), showMoreButton(`Show ${counted(rest.length, noun)}`, () => rest.map(draw))];
}

function lostSummary({ lost, left_out, whole, cut_evidence, applies }) {
  const harmful = lost.filter((part) => !part.harmless);
  const groups = [
    ["Lost to fit the context", harmful.filter((part) => part.to_fit), true],
    ["Lost", harmful.filter((part) => !part.to_fit), true],
    ["Left out by design, and harmless", lost.filter((part) => part.harmless), false],
  ];
  const lists = groups.map(([title, parts, open]) =>
    parts.length > 0 &&
    el(
      "details.lost-parts",
      { open, "data-name": title },
      el("summary", el(open ? "b.problem" : "span.muted", title), el("span.muted", formatNumber(parts.length))),
      firstFew(parts, lostPart, "more part"),
    ),
  );
  const doubt = whole === null ? "the model may have got less" : "it is too long for the model";
  const verdict = whole
    ? `Nothing${lost.length ? " that matters" : ""} was lost${applies ? "" : " in this rendering"}. ${cut_evidence}`
    : `The rendered text lacks nothing that matters, but ${doubt}.`;
  return [
    !harmful.length && el("p.prompt-verdict", verdict),
    el("div.card", lists),
    left_out > 0 && el("p.note", `Not shown: ${counted(left_out, "more part")}. \`turntap prompt --full\` lists them all.`),
  ];
}

function promptRow({ where, label, lost, spans, lacks }, parts) {
  const pieces = spans.map(({ text, template }) => [text, template ? ".template" : ""]);
  const missing = lacks.map((index) => parts[index]);
  return el(
    lost ? "div.prompt-row.lost" : "div.prompt-row",
    el("header", el("b", label || "template"), where && el("code", where), lost && el("span.tag.bad", "lost")),
    el("div", foldedPieces(pieces, "pre", 10), missing.length > 0 && el("div.lacks", el("b.problem", "Missing here"), firstFew(missing, lostPart, "more part"))),
  );
}

/** Folds each run of lost messages into one row, so that what the model did get stays in view. */
function promptRows({ rows, lost: parts }) {
  const groups = [];
  for (const row of rows) {
    if (row.lost && groups.at(-1)?.[0].lost) groups.at(-1).push(row);
    else groups.push([row]);
  }
  function draw(group) {
    const build = () => group.map((row) => promptRow(row, parts));
    if (group.length < 3) return build();
    const button = showMoreButton(`${counted(group.length, "message")} lost, from ${group[0].where} to ${group.at(-1).where}. Show them`, build);
    button.classList.add("lost");
    return button;
  }
  // Only rows with nothing lost are hidden.
  const isHidden = (group, index) => index >= FIRST_ROWS && index < groups.length - LAST_ROWS && !group[0].lost && !group[0].lacks.length;
  const drawn = [];
  for (let start = 0, end = 0; start < groups.length; start = end) {
    while (end < groups.length && isHidden(groups[end], end)) end++;
    const hidden = groups.slice(start, end);
    if (hidden.length > 2) drawn.push(showMoreButton(`Show ${counted(hidden.length, "more part")}`, () => hidden.map(draw)));
    else drawn.push(groups.slice(start, ++end).map(draw));
  }
  return el("div.card.rows", drawn);
}

function howToAsk(command) {
  if (!command) return el("p.empty", "This turn is from a redacted export, which has no prompt for it.");
  return el(
    "div.empty.ask",
    el("p", "No prompt is stored for this turn. To see the text that the model got, and what the server lost, run this and reload:"),
    el("pre", command),
    copyButton("Copy", () => command),
  );
}

export function prompt({ fill, stored, command, other_attempt }) {
  const attempt = other_attempt && el("p.lead", "This is the prompt of the deciding attempt, and not of the one that you chose.");
  if (!stored) return [attempt, contextFill(fill), el("section", el("h2", "The prompt"), howToAsk(command))];
  const source = `as ${stored.upstream} rendered it for ${stored.model || "its model"}, ${formatTime(stored.asked)}`;
  const isCut = stored.lost.some((part) => part.what === "tokens");
  const cut = isCut && el("p.prompt-warning", "The server cut this text after rendering it. The model got only a part, and where the cut fell is not marked.");
  return [
    attempt,
    el("section", stored.warnings.map((text) => el("p.prompt-warning", text)), lostSummary(stored)),
    contextFill(fill),
    stored.rows.length > 0 && el("section", el("h2", "The prompt", el("span.muted", `${source}. The template’s own text is dim.`)), cut, promptRows(stored)),
  ];
}
