// Draws messages, replies, tool calls and results. `lines` is about how many lines of a long text are shown.

import { el, showMoreButton } from "../dom.js";
import { counted, joined } from "../format.js";
import { foldedText } from "./text.js";

export { foldedText };

const OLD_TEXT = /(^|\.)(old_?(string|str|text)|search)$/i;
const NEW_TEXT = /(^|\.)(new_?(string|str|text)|replace)$/i;
const NOTE_START = /^\s*<(system-reminder|environment_context)>/; // harnesses send these as the user

function fieldList(fields, lines) {
  const isEdit = fields.some(({ path }) => OLD_TEXT.test(path)) && fields.some(({ path }) => NEW_TEXT.test(path));
  const rows = fields.map(({ path, text, faulty }) => {
    const side = isEdit && ((OLD_TEXT.test(path) && ".removed") || (NEW_TEXT.test(path) && ".added"));
    const classes = `${text.includes("\n") || side ? ".block" : ""}${faulty ? ".faulty" : ""}`;
    return el(`div.field${classes}`, el("dt", path), el("dd", foldedText(text, `pre${side || ""}`, lines)));
  });
  return rows.length > 0 && el("dl.fields", rows);
}

/** Draws what is wrong with a call, beside the part of the tool's schema that says so, where that is known. */
function problemRow({ message: text, schema }) {
  const rules = schema?.rules.map(({ name, value, broken }) => el(broken ? "mark" : "span", `${name}: ${value}\n`));
  return el("div.call-problem", el("p.problem", text), schema && el("div.schema", el("small.muted", schema.place), el("pre", rules)));
}

const callTags = ({ errors, repairs }) => [errors.map((error) => el("span.tag.bad", error)), repairs.map((repair) => el("span.tag", repair))];

export function callCard(call, { lines } = {}) {
  return el(
    call.errors.length ? "div.call.bad" : "div.call",
    el("header", el("b", { title: call.id || null }, call.name), callTags(call)),
    call.problems.map(problemRow),
    fieldList(call.fields, lines),
    foldedText(call.raw, "pre", lines),
  );
}

/** Draws a call on one line. */
export const callLine = (call) => el("div.call.brief", el("header", el("b", call.name), callTags(call), el("code.muted", call.summary)));

function attachmentTags({ images, attachments = [] }) {
  const labels = [images > 0 && counted(images, "image"), ...attachments].filter(Boolean);
  return labels.length > 0 && el("p.attachments", labels.map((label) => el("span.tag", label)));
}

/** Draws a tool's result. With `named: false` it leaves out its call, for a page that puts it under that call. */
export function resultCard(data, { lines, named = true } = {}) {
  const call = data.answers ? [el("b", data.answers.name), el("code.muted", data.answers.summary)] : el("span.tag.warn", "its call is not in this request");
  const body = [data.fields ? fieldList(data.fields, lines) : foldedText(data.text, "pre", lines), attachmentTags(data)].filter(Boolean);
  return el(
    data.is_error ? "div.result.bad" : "div.result",
    (named || data.is_error) && el("header", { title: data.call_id || null }, named && call, data.is_error && el("span.tag.bad", "is_error")),
    body.length ? body : el("span.muted", "An empty result"),
  );
}

/** Draws a user's message. The harness's notes at its start are folded, so that the user's own words come first. */
function userText(text, lines) {
  const tag = NOTE_START.exec(text)?.[1];
  let rest = text;
  for (let note; (note = NOTE_START.exec(rest)); ) {
    const closing = `</${note[1]}>`;
    const end = rest.indexOf(closing);
    if (end < 0) break;
    rest = rest.slice(end + closing.length);
  }
  if (rest === text) return foldedText(text, "div.text", lines);
  const notes = () => foldedText(text.slice(0, text.length - rest.length), "div.text.muted", Infinity);
  return [el("div.text", showMoreButton(`Show <${tag}>`, notes)), foldedText(rest.replace(/^\s*\n/, ""), "div.text", lines)];
}

/** Draws what a message or a reply holds. `drawCall` may add a call's result under it. */
export function messageBody(data, { lines, drawCall = (call) => callCard(call, { lines }) } = {}) {
  if ("call_id" in data) return el("div.content", resultCard(data, { lines }));
  const parts = [
    foldedText(data.reasoning, "div.text.reasoning", lines),
    data.role === "user" ? userText(data.text, lines) : foldedText(data.text, "div.text", lines),
    attachmentTags(data),
    ...data.calls.map(drawCall),
    foldedText(data.error, "div.text.problem"),
    foldedText(data.fault, "div.text.problem"),
    ...(data.other_choices ?? []).map((text, index) => [el("span.tag", `choice ${index + 1}`), foldedText(text, "div.text", lines)]),
  ].filter(Boolean);
  return el("div.content", parts.length ? parts : el("span.muted", "Nothing"));
}

export const message = (data, options = {}) => el("article.message", el("h3", data.role), messageBody(data, options));

export function reply(data, options = {}) {
  const ending = joined(data.status ?? "no reply", data.finish);
  return el("article.message.reply", el("h3", "reply", el("span.muted", ending)), messageBody(data, options));
}
