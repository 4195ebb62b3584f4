// Draws the differences between two requests, replies or texts, with the changed characters marked.

import { el, showMoreButton } from "../dom.js";
import { counted, formatNumber } from "../format.js";
import { foldedPieces } from "./text.js";

const SHOWN_CHANGES = 30;
const SPACE_SIGNS = { " ": "·", "\t": "→", "\n": "↵\n" };
const KIND_WORDS = { reordered: "its keys changed order" };

/** White space is written in signs where nothing else changed, since it would not show. */
const visible = (text) => (text.trim() ? text : text.replace(/\s/g, (space) => SPACE_SIGNS[space] ?? `\\u${space.charCodeAt(0).toString(16).padStart(4, "0")}`));

function side(pieces, selector) {
  if (!pieces) return null;
  if (!pieces.some(Boolean)) return el(selector, el("span.muted", "(empty)"));
  return foldedPieces(pieces.map((text, index) => (index % 2 ? [visible(text), ".changed"] : [text, ""])), selector);
}

const leftOut = (count, noun) => count > 0 && el("p.note.left-out", `Not shown: ${counted(count, noun)}. The Raw tab has every byte.`);

export function difference({ path, kind, places, left_out }) {
  const drawn = places.map(({ line, before, after }) => [
    line && el("small.muted", `line ${formatNumber(line)}`),
    side(before, "pre.before"),
    side(after, "pre.after"),
  ]);
  return el("div.change", el("header", el("b", path), el("span.muted", KIND_WORDS[kind] ?? kind)), drawn, leftOut(left_out, "more change"));
}

export const countDifferences = ({ changes, left_out }) => counted(changes.length + left_out, "difference");

export function differenceList({ changes, left_out }) {
  const rest = changes.slice(SHOWN_CHANGES);
  const more = rest.length > 0 && showMoreButton(`Show ${counted(rest.length, "more difference")}`, () => rest.map(difference));
  return [el("div.card.rows", changes.slice(0, SHOWN_CHANGES).map(difference), more), leftOut(left_out, "more difference")];
}
