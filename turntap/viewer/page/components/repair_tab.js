// Draws a turn's Repair tab: what --repair did, and the reply and the request before and after that.

import { el } from "../dom.js";
import { joined } from "../format.js";
import { href } from "../routes.js";
import { countDifferences, differenceList } from "./differences.js";
import { reply } from "./messages.js";

const REPLY_NOTES = {
  unchanged: "It was passed on as the stack sent it.",
  withheld: "The harness did not get this attempt’s reply.",
  unknown: "Only the stack’s reply is recorded, and the harness’s cannot be made again from it. A redacted export or another version of turntap can cause that.",
  changed: "Only the stack’s reply is recorded. The harness’s is made again from it, by the same rules.",
};

function replySection({ state, before, after, corrections }) {
  const column = (title, data) => data && el("div.card", el("h3", title), reply(data));
  return el(
    "section",
    el("h2", "The reply"),
    before && el("div.before-after", column("Before: from the stack", before), column("After: to the harness", after)),
    corrections && differenceList(corrections),
    el("p.note", REPLY_NOTES[state]),
  );
}

function requestSection(request) {
  const { rewritten, unread, paths } = request;
  if (!rewritten || unread) return el("section", el("h2", "The request"), el("p.note", unread ?? "It was passed on as the harness sent it."));
  return el(
    "section",
    el("h2", "The request", el("span.muted", joined(countDifferences(request), "− from the harness", "+ to the stack"))),
    paths && el("p.lead", "It was for ", el("code", paths[0]), ", and went to ", el("code", paths[1]), "."),
    differenceList(request),
  );
}

export function repair({ repairs, after_attempt: failed, request, reply: answer }, params) {
  const done = repairs.map(({ code, text }) => el("li", el("span.tag", code), ` turntap ${text}.`));
  const link = failed && el("a", { href: href("turn", { id: params.id, attempt: failed.attempt }) }, `Attempt ${failed.attempt}`);
  return [
    el("ul.repairs", done.length ? done : el("li", "turntap repaired nothing in this attempt."), failed && el("li.muted", link, ` had failed. ${failed.evidence}`)),
    replySection(answer),
    requestSection(request),
  ];
}
