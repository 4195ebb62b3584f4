// Draws messages, replies and their tool calls.

import { el, showMoreButton } from "../dom.js";
import { counted, joined } from "../format.js";

const FOLD_PAST = { characters: 1200, lines: 16 };

/** Draws a text. A long one shows only its start, and a button for the rest. */
export function foldedText(text, selector = "div.text") {
  if (!text) return null;
  const start = text.slice(0, FOLD_PAST.characters).split("\n", FOLD_PAST.lines).join("\n");
  if (text.length - start.length < 200) return el(selector, text);
  const rest = text.slice(start.length);
  return el(selector, start, showMoreButton(`Show ${counted(rest.length, "more character")}`, () => rest));
}

export function callCard({ name, arguments: text, errors, repairs, problems }) {
  const tags = [errors.map((error) => el("span.tag.bad", error)), repairs.map((repair) => el("span.tag", repair))];
  const faults = problems.map((problem) => el("div.text.problem", problem.message));
  return el(errors.length ? "div.call.bad" : "div.call", el("header", el("b", name), tags), faults, foldedText(text, "pre"));
}

function messageBody(data) {
  const parts = [
    foldedText(data.reasoning, "div.text.reasoning"),
    foldedText(data.text),
    data.images > 0 && el("span.tag", counted(data.images, "image")),
    ...data.calls.map(callCard),
    foldedText(data.error, "div.text.problem"),
    foldedText(data.fault, "div.text.problem"),
    ...(data.other_choices ?? []).map((text, index) => [el("span.tag", `choice ${index + 1}`), foldedText(text)]),
  ].filter(Boolean);
  return el("div.content", parts.length ? parts : el("span.muted", "Nothing"));
}

export const message = (data) => el("article.message", el("h3", data.role), messageBody(data));

export function reply(data) {
  const ending = joined(data.status ?? "no reply", data.finish);
  return el("article.message.reply", el("h3", "reply", el("span.muted", ending)), messageBody(data));
}
