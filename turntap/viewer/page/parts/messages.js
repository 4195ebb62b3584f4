// What was said: messages, replies and their calls.

import { el, unfold } from "../dom.js";
import { counted, joined } from "../words.js";

const FOLD_PAST = { characters: 1200, lines: 16 };

/** A long text shows its start until it is asked for. */
export function passage(text, selector = "div.text") {
  if (!text) return null;
  const start = text.slice(0, FOLD_PAST.characters).split("\n", FOLD_PAST.lines).join("\n");
  if (text.length - start.length < 200) return el(selector, text);
  const rest = text.slice(start.length);
  return el(selector, start, unfold(`Show ${counted(rest.length, "more character")}`, () => rest));
}

export function call({ name, arguments: written, errors, repairs }) {
  const tags = [errors.map((error) => el("span.tag.bad", error)), repairs.map((repair) => el("span.tag", repair))];
  return el(errors.length ? "div.call.bad" : "div.call", el("header", el("b", name), tags), passage(written, "pre"));
}

function content(said) {
  const parts = [
    passage(said.reasoning, "div.text.reasoning"),
    passage(said.text),
    said.images > 0 && el("span.tag", counted(said.images, "image")),
    ...said.calls.map(call),
    passage(said.error, "div.text.problem"),
    passage(said.fault, "div.text.problem"),
    ...(said.other_choices ?? []).map((text, at) => [el("span.tag", `choice ${at + 1}`), passage(text)]),
  ].filter(Boolean);
  return el("div.content", parts.length ? parts : el("span.soft", "Nothing"));
}

export const message = (said) => el("article.message", el("h3", said.role), content(said));

export function reply(said) {
  const ending = joined(said.status ?? "no reply", said.finish);
  return el("article.message.reply", el("h3", "reply", el("span.soft", ending)), content(said));
}
