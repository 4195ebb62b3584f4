// Draws recorded text: with a terminal's colours, a patch's added and removed lines, and a long text's start and end.

import { el, showMoreButton } from "../dom.js";
import { counted } from "../format.js";

const SHOWN_LINES = 16;
const ROW = /[^\n]{0,100}\n|[^\n]{1,100}(?: |$)|[^\n]{1,100}/gu; // a longer line wraps, and so counts as several
const MAX_PIECES = 5000; // past this many changes of colour, a text is drawn plain
const COLOUR_CODE = /\x1b\[([0-9;:]*)m/;
const COLOURS = ["grey", "red", "green", "yellow", "blue", "magenta", "cyan", ""];
const PATCH_START = /^(\*\*\* Begin Patch|diff --git |@@ -\d+(,\d+)? \+\d)/m;
const BLOCK_MARKERS = /^(<{7}|-{7}) SEARCH$|^={7}$|^(>{7}|\+{7}) REPLACE$/;

// A piece is `[text, classes]`. The classes are always ours, never recorded text.

function applyCodes(style, parameters) {
  const codes = parameters.split(";").map((code) => Number(code.split(":")[0]) + (code.includes(":") ? 0.5 : 0));
  for (let index = 0; index < codes.length; index++) {
    const code = codes[index];
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style = { ...style, bold: code === 1 };
    else if (code === 38 || code === 48) {
      const isIndexed = codes[index + 1] === 5;
      if (code === 38) style = { ...style, colour: isIndexed && codes[index + 2] < 16 && COLOURS[codes[index + 2] % 8] };
      index += isIndexed ? 2 : 4;
    } else if ((code >= 30 && code <= 39) || (code >= 90 && code <= 97)) style = { ...style, colour: COLOURS[code % 10] };
  }
  return style;
}

function colouredPieces(text) {
  let style = {};
  return text.split(COLOUR_CODE).flatMap((part, index) => {
    if (index % 2 === 0) return [[part, `${style.colour ? `.ansi-${style.colour}` : ""}${style.bold ? ".ansi-bold" : ""}`]];
    style = applyCodes(style, part);
    return [];
  });
}

/** Marks the lines of patches, of search-and-replace blocks, and of fenced code. */
function linePieces(text) {
  let inFence, inPatch, blockSide;
  return text.split(/(?<=\n)/).map((line) => {
    const bare = line.trimEnd();
    if (!blockSide && /^\s*```[^`]*$/.test(bare) && !(inPatch && !inFence)) {
      [inFence, inPatch] = [!inFence, bare.endsWith("```diff")];
      return [line, ".fenced.marker"];
    }
    if (BLOCK_MARKERS.test(bare) && (blockSide || bare.endsWith("SEARCH"))) {
      blockSide = (bare.endsWith("SEARCH") && ".removed") || (bare.startsWith("=") && ".added");
      return [line, ".fenced.marker"];
    }
    if (blockSide) return [line, `.fenced${blockSide}`];
    inPatch = PATCH_START.test(bare) || (inPatch && /^([-+ @*\\]|index |$)/.test(bare));
    if (!inPatch) return [line, inFence ? ".fenced" : ""];
    const isHeading = /^(\*\*\* |@@|diff |index |(---|\+\+\+) (a\/|b\/|\/dev\/null))/.test(line);
    if (bare === "*** End Patch") inPatch = false;
    return [line, `.fenced${isHeading ? ".marker" : ({ "+": ".added", "-": ".removed" }[line[0]] ?? "")}`];
  });
}

function styledPieces(text) {
  const pieces = [];
  for (const [part, classes] of COLOUR_CODE.test(text) ? colouredPieces(text) : linePieces(text)) {
    if (pieces.at(-1)?.[1] === classes) pieces.at(-1)[0] += part;
    else pieces.push([part, classes]);
  }
  return pieces.length > MAX_PIECES ? [[pieces.map(([part]) => part).join(""), ""]] : pieces;
}

function drawPieces(pieces, from, to) {
  let start = 0;
  return pieces.map(([text, classes]) => {
    const part = text.slice(Math.max(from - start, 0), Math.max(to - start, 0));
    start += text.length;
    return part && classes ? el(`span${classes}`, part) : part;
  });
}

/** Returns where each row begins, if the text is wrapped. A word is split only if it fills a row, and a character never. */
const rowStarts = (text) => Array.from(text.matchAll(ROW), (row) => row.index);

/** Draws a text. One of more than about `lines` lines shows its start and its end, and a button for the rest. */
export function foldedText(text, selector = "div.text", lines = SHOWN_LINES) {
  return text ? foldedPieces(styledPieces(text), selector, lines) : null;
}

/** As `foldedText`, for a text that is in pieces already. */
export function foldedPieces(pieces, selector, lines = SHOWN_LINES) {
  const plain = pieces.map(([part]) => part).join("");
  const rows = rowStarts(plain);
  if (rows.length <= lines + 3) return el(selector, drawPieces(pieces, 0, plain.length));
  const [from, to] = [rows[Math.ceil(lines / 2)], rows.at(-Math.max(Math.floor(lines / 2), 1))];
  const hiddenLines = plain.slice(from, to).split("\n").length - 1;
  const label = hiddenLines > 3 ? counted(hiddenLines, "more line") : counted(to - from, "more character");
  const more = showMoreButton(`Show ${label}`, () => drawPieces(pieces, from, to));
  return el(selector, drawPieces(pieces, 0, from), more, drawPieces(pieces, to, plain.length));
}
