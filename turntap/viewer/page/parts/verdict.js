// A turn's verdict, its attempts and its setting.

import { href } from "../address.js";
import { el, pairs } from "../dom.js";
import { duration, fault, hedged, joined, moment, number } from "../words.js";
import { turnLink } from "./controls.js";
import { named } from "./outcomes.js";

export function tags(turn) {
  return [
    turn.cause && el("span.tag.bad", turn.cause),
    turn.blame && el("span.tag", fault(turn.blame)),
    turn.provisional && el("span.tag", "a retry may still come"),
  ];
}

export function evidence(turn) {
  const findings = turn.findings.map((each) =>
    el("p.finding", el("span.tag.warn", each.code), " ", hedged(each), " ", el("span.soft", `(${fault(each.blame)})`)),
  );
  return [el("p.evidence", hedged(turn)), findings];
}

/** Each bar is pale until its first byte came. */
export function timeline(turn, params) {
  const start = turn.attempts[0].started;
  const span = turn.attempts.reduce((end, each) => Math.max(end, each.started + each.latency), start) - start;
  const share = (seconds, whole = span) => `${whole > 0 ? (100 * seconds) / whole : 0}%`;
  const rows = turn.attempts.map((each, at) => {
    const chosen = params.attempt ? Number(params.attempt) === at + 1 : each.deciding;
    const wait = each.first_byte && el("span", { style: { width: share(each.first_byte - each.started, each.latency) } });
    const place = { left: share(each.started - start), width: share(each.latency) };
    const link = each.link && `joined by ${each.link}${each.link_certain ? "" : ", uncertain"}`;
    return el(
      "a.attempt",
      { href: href("turn", { ...params, attempt: at + 1 }), "aria-current": chosen && "true", title: each.evidence },
      el("span.line", el("span.soft", `${at + 1}`), named(each.outcome), el("span.soft", joined(each.status, duration(each.latency)))),
      el("span.track", el("span", { "data-outcome": each.outcome, style: place }, wait)),
      (each.cause || link) && el("small.soft", joined(each.cause, link)),
    );
  });
  return el("section", el("h2", "Attempts", el("span.soft", `over ${duration(span)}`)), el("div.card", rows));
}

export function setting(turn) {
  const tokens = [[turn.prompt_tokens, "in"], [turn.output_tokens, "out"]].filter(([count]) => count != null);
  const rows = [
    ["Model", joined(turn.model, turn.quantisation)],
    ["Stack", `${turn.stack} ${turn.stack_version ?? ""}`],
    ["Upstream", turn.upstream],
    ["Request", joined(turn.request, turn.streamed && "streamed")],
    ["Channel", turn.channel],
    ["Left out", turn.left_out.join(", ")],
    ["Parser", turn.tool_parser],
    ["Template", turn.template_hash],
    ["Context", turn.context_size && number(turn.context_size)],
    ["Dialect", turn.dialect],
    ["Tokens", tokens.map(([count, way]) => `${number(count)} ${way}`).join(", ")],
    ["First token", turn.first_token != null && duration(turn.first_token)],
    ["Started", moment(turn.started)],
    ["Joined by", turn.link && `${turn.link}${turn.link_certain ? "" : ", uncertain"}`],
    ["Replay of", turn.source_turn && turnLink(turn.source_turn)],
    ["In the rates", turn.counted ? "yes" : "no"],
  ];
  return el("section", el("h2", "Setting"), pairs(rows));
}
