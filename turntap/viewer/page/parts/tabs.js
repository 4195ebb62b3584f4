// What each of a turn's tabs shows. A tab's name is also that of the question it asks.

import { href } from "../address.js";
import { request } from "../api.js";
import { el, pairs, unfold } from "../dom.js";
import { counted, duration, joined, shortId } from "../words.js";
import { pager, turnLink } from "./controls.js";
import { message, passage, reply } from "./messages.js";
import { named } from "./outcomes.js";
import { evidence, tags } from "./verdict.js";

const OPENING = 2;
const CLOSING = 3;
const PARTS = { request: "From the client", sent: "To the stack, as rewritten", response: "From the stack" };
const nothing = (text) => el("p.nothing", text);

function conversation({ unread, messages, reply: answer }) {
  const middle = messages.slice(OPENING, -CLOSING);
  const said = middle.length < 3 ? messages.map(message) : [
    messages.slice(0, OPENING).map(message),
    unfold(`Show ${counted(middle.length, "more message")}`, () => middle.map(message)),
    messages.slice(-CLOSING).map(message),
  ];
  return [unread && el("p.problem", unread), el("div.card.messages", said, reply(answer))];
}

function tools({ tools: offered, choice }) {
  if (!offered.length) return nothing("The request has no tools field.");
  const rows = offered.map((tool) =>
    el(
      "details.tool",
      { open: tool.called || offered.length === 1, "data-row": "" },
      el("summary", el("b", tool.name), tool.called && el("span.tag", "called"), el("span.soft", tool.description)),
      passage(tool.description),
      el("pre", tool.parameters),
    ),
  );
  return [el("p.lead", joined(`${counted(offered.length, "tool")} offered`, `tool_choice: ${choice}`)), el("div.card", rows)];
}

function changes({ since, unread, changes: found, more }) {
  if (!since) return nothing("This is the first request of its episode.");
  const link = el("a", { href: href("turn", since) }, since.attempt ? `attempt ${since.attempt}` : `turn ${shortId(since.id)}`);
  if (unread) return el("p.problem", unread);
  if (!found.length) return nothing(["The same request as ", link, "."]);
  const rows = found.map(({ path, before, after }) =>
    el(
      "div.change",
      el("header", el("b", path), el("span.soft", before === null ? "added" : after === null ? "removed" : "changed")),
      before !== null && passage(before || "(empty)", "pre.before"),
      after !== null && passage(after || "(empty)", "pre.after"),
    ),
  );
  return [el("p.lead", "Since ", link, more && `: the first ${found.length} changes`), el("div.card", rows)];
}

function raw({ id, parts }, params) {
  async function download(part) {
    const url = URL.createObjectURL(await (await request("body", { ...params, part })).blob());
    el("a", { href: url, download: `${shortId(id)}-${part}.bin` }).click();
    URL.revokeObjectURL(url);
  }
  return parts.map(({ part, line, headers, size, text }) => {
    const save = el("button.button", { click: () => download(part) }, `Download ${counted(size, "byte")}`);
    return el(
      "div.card.part",
      el("header", el("h3", PARTS[part]), el("code", line), size > 0 && save),
      headers.length > 0 && pairs(headers.map(([name, value]) => [name, value || " "])),
      text && el("pre", { tabindex: 0 }, text),
    );
  });
}

function replays({ source, replays: found, next }, params) {
  if (!found.length) return nothing(["Nothing replays this turn yet. ", el("code", "turntap replay"), " does that."]);
  const column = (turn) =>
    el(
      "article.card.column",
      { "aria-current": turn.id.startsWith(params.id) && "true" },
      el(
        "header",
        el("h3", turn === source ? "Source" : "Replay", turnLink(turn.id)),
        el("b", { title: turn.arm }, joined(turn.model, turn.channel)),
        el("span.soft", joined(turn.stack, duration(turn.latency), turn.repeat > 1 && `repeat ${turn.repeat}`)),
        el("a.facts", { href: href("run", { run: turn.run }) }, turn.run),
      ),
      el("div.said", el("p.tags", named(turn.outcome), tags(turn)), evidence(turn)),
      reply(turn.reply),
    );
  return [
    el("div.beside.paged", source ? column(source) : nothing("The source turn was pruned."), el("div.columns", found.map(column))),
    pager("turn", params, "start", next, ["First", "More"]),
  ];
}

export const TABS = new Map(Object.entries({ conversation, tools, changes, raw, replays }));
