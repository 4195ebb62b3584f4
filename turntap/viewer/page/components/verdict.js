// Draws a turn's verdict, the timeline of its attempts, and its settings.

import { definitionList, el, showMoreButton } from "../dom.js";
import { blameText, counted, evidenceText, formatDuration, formatNumber, formatTime, joined } from "../format.js";
import { href } from "../routes.js";
import { turnLink } from "./controls.js";
import { callCard, callLine } from "./messages.js";
import { outcomeLabel } from "./outcomes.js";
import { foldedText } from "./text.js";

const [DIGEST_CALLS, DIGEST_LINES] = [5, 4];

export function verdictTags(turn) {
  return [
    turn.cause && el("span.tag.bad", turn.cause),
    turn.blame && el("span.tag", blameText(turn.blame)),
    turn.provisional && el("span.tag", "a retry may still come"),
  ];
}

export function evidence(turn) {
  const findings = turn.findings.map((each) =>
    el("p.finding", el("span.tag.warn", each.code), " ", evidenceText(each), " ", el("span.muted", `(${blameText(each.blame)})`)),
  );
  return [el("p.evidence", evidenceText(turn)), findings];
}

/** Draws the gist of a reply: an invalid call in full, any other on one line, or else a few lines of its text. */
export function replyDigest({ calls, text }) {
  if (!calls.length) return foldedText(text, "div.text.answer", DIGEST_LINES);
  const invalid = calls.filter((call) => call.problems.length);
  const ordered = [...invalid, ...calls.filter((call) => !call.problems.length)];
  const draw = (call) => (call.problems.length ? callCard(call, { lines: DIGEST_LINES }) : callLine(call));
  const rest = ordered.slice(DIGEST_CALLS);
  return [ordered.slice(0, DIGEST_CALLS).map(draw), rest.length > 0 && showMoreButton(`Show ${counted(rest.length, "more call")}`, () => rest.map(draw))];
}

const decidingNumber = (turn) => turn.attempts.findIndex((each) => each.deciding) + 1;

/** Says that the attempt on screen is not the one that gave the turn its verdict. */
export function otherAttemptNote(turn, params) {
  const link = el("a", { href: href("turn", { ...params, attempt: null }) }, `attempt ${decidingNumber(turn)}`);
  return el("p.other-attempt", el("b", `Attempt ${Number(params.attempt)} of ${turn.attempts.length}.`), ` The turn’s verdict, ${turn.outcome}, is that of `, link, ".");
}

/** Draws a bar for each attempt, which is pale until its first byte came. */
export function attemptTimeline(turn, params) {
  const start = turn.attempts[0].started;
  const span = turn.attempts.reduce((end, each) => Math.max(end, each.started + each.latency), start) - start;
  const percentage = (seconds, whole = span) => `${whole > 0 ? (100 * seconds) / whole : 0}%`;
  const rows = turn.attempts.map((each, index) => {
    const chosen = params.attempt ? Number(params.attempt) === index + 1 : each.deciding;
    const wait = each.first_byte && el("span", { style: { width: percentage(each.first_byte - each.started, each.latency) } });
    const position = { left: percentage(each.started - start), width: percentage(each.latency) };
    const link = each.link && `joined by ${each.link}${each.link_certain ? "" : ", uncertain"}`;
    return el(
      "a.attempt",
      { href: href("turn", { ...params, attempt: index + 1 }), "aria-current": chosen && "true", title: each.evidence },
      el("span.line", el("span.muted", `${index + 1}`), outcomeLabel(each.outcome), el("span.muted", joined(each.status, formatDuration(each.latency)))),
      el("span.track", el("span", { "data-outcome": each.outcome, style: position }, wait)),
      (each.cause || link) && el("small.muted", joined(each.cause, link)),
    );
  });
  return el("section", el("h2", "Attempts", el("span.muted", `over ${formatDuration(span)}`)), el("div.card", rows));
}

export function settingsList(turn) {
  const tokens = [[turn.prompt_tokens, "in"], [turn.output_tokens, "out"]].filter(([count]) => count != null);
  const rows = [
    ["Model", joined(turn.model, turn.quantisation)],
    ["Stack", `${turn.stack} ${turn.stack_version ?? ""}`],
    ["Upstream", turn.upstream],
    ["Request", joined(turn.request, turn.streamed && "streamed")],
    ["Channel", turn.channel],
    ["Repaired", turn.live_repairs.join(", ")],
    ["Left out", turn.left_out.join(", ")],
    ["Parser", turn.tool_parser],
    ["Template", turn.template_hash],
    ["Context", turn.context_size && formatNumber(turn.context_size)],
    ["Dialect", turn.dialect],
    ["Tokens", tokens.map(([count, direction]) => `${formatNumber(count)} ${direction}`).join(", ")],
    ["Cached", turn.cached_tokens != null && `${formatNumber(turn.cached_tokens)} of the prompt's tokens`],
    ["Prefill", turn.prefill_seconds != null && formatDuration(turn.prefill_seconds)],
    ["Decode", turn.decode_seconds != null && formatDuration(turn.decode_seconds)],
    ["First token", turn.first_token != null && formatDuration(turn.first_token)],
    ["Started", formatTime(turn.started)],
    ["Joined by", turn.link && `${turn.link}${turn.link_certain ? "" : ", uncertain"}`],
    ["Purpose", turn.purpose],
    ["Parent episode", turn.parent_episode && turnLink(turn.parent_episode)],
    ["Replay of", turn.source_turn && turnLink(turn.source_turn)],
    ["In the rates", turn.counted ? "yes" : "no"],
  ];
  return el("section", el("h2", "Setting", turn.shown && el("span.muted", `of attempt ${decidingNumber(turn)}`)), definitionList(rows));
}
