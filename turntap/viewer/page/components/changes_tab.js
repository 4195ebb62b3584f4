// Draws a turn's Changes tab.

import { el } from "../dom.js";
import { shortId } from "../format.js";
import { href } from "../routes.js";
import { foldedText } from "./text.js";

const emptyNote = (text) => el("p.empty", text);

export function changes({ since, unread, changes: found, more }) {
  if (!since) return emptyNote("This is the first request of its episode.");
  const link = el("a", { href: href("turn", since) }, since.attempt ? `attempt ${since.attempt}` : `turn ${shortId(since.id)}`);
  if (unread) return el("p.problem", unread);
  if (!found.length) return emptyNote(["The same request as ", link, "."]);
  const rows = found.map(({ path, before, after }) =>
    el(
      "div.change",
      el("header", el("b", path), el("span.muted", (before === null && "added") || (after === null && "removed") || "changed")),
      before !== null && foldedText(before || "(empty)", "pre.before"),
      after !== null && foldedText(after || "(empty)", "pre.after"),
    ),
  );
  return [el("p.lead", "Since ", link, more && `: the first ${found.length} changes`), el("div.card", rows)];
}
