// Draws one turn of a transcript: its new messages, its reply with each result under its call, and what went wrong.

import { el } from "../dom.js";
import { blameText, counted, formatDuration, formatNumber, joined } from "../format.js";
import { href } from "../routes.js";
import { turnFigures } from "./episode_chart.js";
import { callCard, message, messageBody, resultCard } from "./messages.js";
import { outcomeLabel, swatch } from "./outcomes.js";

const SHOWN = { lines: 8 };
const INSTRUCTION_ROLES = ["system", "developer"];
const SHORT_INSTRUCTION = 160; // characters. A longer one is folded.

export const sideCallName = (purpose) => (purpose === "other" ? "side call" : purpose);
export const faultSource = ({ code, blame, guess }) => joined(blameText(blame), code, guess && "a guess");

/** Builds a fold whose content is drawn when it is first opened. */
export function fold(summary, build) {
  const toggle = () => node.childElementCount === 1 && node.append(el("div.fold-body", build()));
  const node = el("details.fold", { toggle }, el("summary", summary));
  return node;
}

function newMessage(data) {
  if (!INSTRUCTION_ROLES.includes(data.role) || data.text.length <= SHORT_INSTRUCTION) return message(data, SHOWN);
  const body = fold(el("span.gist", data.text.slice(0, 300)), () => messageBody(data, { lines: 40 }));
  return el("article.message.instruction", el("h3", data.role), body);
}

function historyNotes(turn) {
  const changes = el("a", { href: href("turn", { id: turn.id, tab: "changes" }) }, "See the changes");
  const more = turn.rewritten_count - turn.rewritten.length;
  const rewritten = () => [turn.rewritten.map((each) => message(each, SHOWN)), el("p.step-note", more > 0 && `${formatNumber(more)} more. `, changes.cloneNode(true))];
  return [
    turn.dropped > 0 && el("p.step-note", `The harness dropped ${counted(turn.dropped, "earlier message")}. `, changes),
    turn.rewritten_count > 0 && fold(`The harness rewrote or inserted ${counted(turn.rewritten_count, "earlier message")}`, rewritten),
    turn.left_out > 0 && el("p.step-note", `${counted(turn.left_out, "message")} came before these. `, el("a", { href: href("turn", { id: turn.id }) }, "Open the turn")),
  ];
}

function attemptNotes(turn) {
  const rows = turn.attempts.map((each) =>
    el(
      "a.step-note.earlier-attempt",
      { href: href("turn", { id: turn.id, attempt: each.number }) },
      swatch(each.outcome),
      el("b", `Attempt ${each.number} of ${turn.attempt_count}`),
      el("span.gist", joined(each.cause ?? each.outcome, formatDuration(each.latency), each.evidence)),
    ),
  );
  const more = turn.attempt_count - 1 - rows.length;
  return [rows, more > 0 && el("p.step-note", counted(more, "more attempt"))];
}

function faultNote(fault) {
  return el(fault.first ? "p.fault.first" : "p.fault", el("b", fault.headline), " ", el("span.muted", faultSource(fault)), el("span.text", fault.evidence));
}

function replyWithResults(turn) {
  const drawCall = (call, position) => {
    const result = turn.results?.[position];
    const below = result ? resultCard(result, { ...SHOWN, named: false }) : turn.no_result && el("p.no-result.muted", turn.no_result);
    return el("div.call-and-result", callCard(call, SHOWN), below);
  };
  return el("article.message.reply", el("h3", "model"), messageBody(turn.reply, { ...SHOWN, drawCall }));
}

/** `turn` is from the transcript and `outline` from the outline. `sides` are the folds of the side episodes under it. */
export function transcriptTurn(turn, outline, position, sides) {
  const title = el("a", { href: href("turn", { id: turn.id }) }, `Turn ${formatNumber(position + 1)}`);
  const repairs = turn.repairs.length > 0 && el("p.repair", el("b", outline.repaired ? "Repaired" : "Repair tried"), ` turntap ${turn.repairs.join(", and ")}.`);
  const body = () => [
    turn.unread && el("p.step-note.problem", turn.unread),
    turn.messages && [historyNotes(turn), turn.messages.map(newMessage)],
    turn.attempts && attemptNotes(turn),
    repairs,
    turn.faults.map(faultNote),
    turn.reply && replyWithResults(turn),
  ];
  const heading = [
    el("b", title),
    turn.side_call && el("span.tag", sideCallName(turn.side_call)),
    outcomeLabel(outline.outcome),
    turn.continues != null && el("span.tag", `continues turn ${formatNumber(turn.continues + 1)}`),
    turn.side_call && turn.faults.length > 0 && el("span.tag.bad", turn.faults[0].code),
    el("span.figures.muted", turnFigures(outline)),
  ];
  const attributes = { "data-row": "", "data-id": turn.id, "data-position": position };
  return el(outline.faulty ? "div.step.faulty" : "div.step", attributes, turn.side_call ? fold(heading, body) : [el("header", heading), body()], sides);
}
