// Draws a turn's Changes tab.

import { el } from "../dom.js";
import { shortId } from "../format.js";
import { href } from "../routes.js";
import { countDifferences, differenceList } from "./differences.js";

const emptyNote = (text) => el("p.empty", text);

export function changes(found) {
  const { since, unread } = found;
  if (!since) return emptyNote("This is the first request of its episode.");
  const link = el("a", { href: href("turn", since) }, since.attempt ? `attempt ${since.attempt}` : `turn ${shortId(since.id)}`);
  if (unread) return el("p.problem", unread);
  if (!found.changes.length) return emptyNote(["The same request as ", link, "."]);
  return [el("p.lead", `${countDifferences(found)} since `, link), differenceList(found)];
}
