// Draws each of a turn's tabs. A tab has the name of the endpoint that gives its data.

import { request } from "../api.js";
import { definitionList, el, showMoreButton } from "../dom.js";
import { counted, formatDuration, joined, shortId } from "../format.js";
import { href } from "../routes.js";
import { changes } from "./changes_tab.js";
import { pager, turnLink } from "./controls.js";
import { message, reply } from "./messages.js";
import { outcomeLabel } from "./outcomes.js";
import { foldedText } from "./text.js";
import { evidence, verdictTags } from "./verdict.js";

const [SHOWN_FIRST, SHOWN_LAST] = [2, 3]; // a long conversation hides the messages between these
const PART_TITLES = { request: "From the client", sent: "To the stack, as rewritten", response: "From the stack" };
const emptyNote = (text) => el("p.empty", text);

function conversation({ unread, messages, reply: answer }) {
  const middle = messages.slice(SHOWN_FIRST, -SHOWN_LAST);
  const shown = middle.length < 3 ? messages.map((each) => message(each)) : [
    messages.slice(0, SHOWN_FIRST).map((each) => message(each)),
    showMoreButton(`Show ${counted(middle.length, "more message")}`, () => middle.map((each) => message(each))),
    messages.slice(-SHOWN_LAST).map((each) => message(each)),
  ];
  return [unread && el("p.problem", unread), el("div.card.messages", shown, reply(answer))];
}

function tools({ tools: offered, choice }) {
  if (!offered.length) return emptyNote("The request has no tools field.");
  const rows = offered.map((tool) =>
    el(
      "details.tool",
      { open: tool.called || offered.length === 1, "data-row": "" },
      el("summary", el("b", tool.name), tool.called && el("span.tag", "called"), el("span.muted", tool.description)),
      foldedText(tool.description),
      el("pre", tool.parameters),
    ),
  );
  return [el("p.lead", joined(`${counted(offered.length, "tool")} offered`, `tool_choice: ${choice}`)), el("div.card", rows)];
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
      el("header", el("h3", PART_TITLES[part]), el("code", line), size > 0 && save),
      headers.length > 0 && definitionList(headers.map(([name, value]) => [name, value || " "])),
      text && el("pre", { tabindex: 0 }, text),
    );
  });
}

function replays({ source, replays: found, next }, params) {
  if (!found.length) return emptyNote(["This turn has no replays yet. Make one with ", el("code", "turntap replay"), "."]);
  const column = (turn) =>
    el(
      "article.card.column",
      { "aria-current": turn.id.startsWith(params.id) && "true" },
      el(
        "header",
        el("h3", turn === source ? "Source" : "Replay", turnLink(turn.id)),
        el("b", { title: turn.arm }, joined(turn.model, turn.channel)),
        el("span.muted", joined(turn.stack, formatDuration(turn.latency), turn.repeat > 1 && `repeat ${turn.repeat}`)),
        el("a.facts", { href: href("run", { run: turn.run }) }, turn.run),
      ),
      el("div.column-verdict", el("p.tags", outcomeLabel(turn.outcome), verdictTags(turn)), evidence(turn)),
      reply(turn.reply),
    );
  return [
    el("div.side-by-side.paged", source ? column(source) : emptyNote("The source turn was pruned."), el("div.columns", found.map(column))),
    pager("turn", params, "start", next, ["First", "More"]),
  ];
}

// `draw` takes `(data, params)`. A tab with `when` is listed only if `when(turn)`. The keys 1 to 9 open them in this order.
export const TABS = new Map([
  ["conversation", { draw: conversation }],
  ["tools", { draw: tools }],
  ["changes", { draw: changes }],
  ["raw", { draw: raw }],
  ["replays", { draw: replays }],
]);
