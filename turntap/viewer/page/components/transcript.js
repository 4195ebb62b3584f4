// An episode's transcript. It loads a few turns at a time as they come near the screen, and again when they change.

import { getJson } from "../api.js";
import { el, setChildren } from "../dom.js";
import { counted, formatNumber } from "../format.js";
import { href } from "../routes.js";
import { fold, sideCallName, transcriptTurn } from "./transcript_turn.js";

const PIECE_TURNS = 10;
const TURN_HEIGHT = 200; // pixels kept for a turn that is not loaded
const SCROLL_PAUSE_MS = 80; // a piece that is only scrolled past is not loaded

/** Builds the transcript of the episode that holds the turn `id`. Give it the outline's turns through `update`. */
export function transcript(id, signal) {
  const node = el("div.transcript");
  const pieces = new Map(); // by node, in order
  const sides = new Map(); // by episode id, so that one stays open when its parent is drawn again
  let outline = [];

  const observer = new IntersectionObserver(
    (entries) => {
      for (const { target, isIntersecting } of entries) {
        const piece = pieces.get(target);
        clearTimeout(piece.timer);
        piece.near = isIntersecting;
        if (isIntersecting) piece.timer = setTimeout(load, SCROLL_PAUSE_MS, piece);
      }
    },
    { rootMargin: "800px 0px" },
  );
  signal.addEventListener("abort", () => observer.disconnect());

  const turnsOf = (piece) => outline.slice(piece.start, piece.start + PIECE_TURNS);

  function sideOf(side) {
    if (!sides.has(side.id)) sides.set(side.id, sideEpisode(side.id, signal));
    return sides.get(side.id)(side);
  }

  /** Draws the turns that changed. The others keep whatever the reader opened. */
  function draw(piece, turns, found) {
    const before = piece.node.getBoundingClientRect();
    const isAboveReader = before.top < 0 && before.bottom < (piece.node.matches(".unloaded") ? innerHeight : 0);
    found.slice(0, turns.length).forEach((turn, index) => {
      const [json, old] = [JSON.stringify([turn, turns[index]]), piece.drawn[index]];
      if (old?.json === json) return;
      const step = transcriptTurn(turn, turns[index], piece.start + index, turn.sides.map(sideOf));
      old?.step.replaceWith(step);
      piece.drawn[index] = { json, step };
    });
    if (piece.node.matches(".unloaded")) setChildren(piece.node).className = "piece";
    piece.node.style.minHeight = "";
    piece.node.append(...piece.drawn.map(({ step }) => step).filter((step) => step.parentNode !== piece.node));
    if (isAboveReader) scrollBy(0, piece.node.getBoundingClientRect().bottom - before.bottom);
  }

  /** Loads a piece, unless what it shows or awaits is up to date. */
  function load(piece) {
    const turns = turnsOf(piece);
    const wanted = JSON.stringify(turns);
    if (piece.wanted === wanted) return piece.loading;
    piece.wanted = wanted;
    piece.loading = getJson("transcript", { id, start: piece.start, count: turns.length }, signal).then(
      (found) => piece.wanted === wanted && draw(piece, turns, found.turns),
      (error) => {
        if (signal.aborted || piece.wanted !== wanted) return;
        piece.wanted = undefined;
        const again = el("button.button", { click: () => load(piece) }, "Try again");
        setChildren(piece.node, el("p.problem", { role: "alert" }, error.message, " ", again)).className = "piece unloaded";
      },
    );
    return piece.loading;
  }

  function update(turns) {
    outline = turns;
    for (let start = pieces.size * PIECE_TURNS; start < turns.length; start += PIECE_TURNS) {
      const count = Math.min(turns.length - start, PIECE_TURNS);
      const waiting = el("p.muted", `Loading from turn ${formatNumber(start + 1)}…`);
      const piece = { start, drawn: [], node: el("div.piece.unloaded", { style: { minHeight: `${count * TURN_HEIGHT}px` } }, waiting) };
      pieces.set(piece.node, piece);
      node.append(piece.node);
      observer.observe(piece.node);
    }
    for (const piece of pieces.values()) if (piece.near) load(piece);
  }

  /** Loads the turn at this position, and returns its element, or else that of the error in its place. */
  async function reach(position) {
    const piece = [...pieces.values()][Math.floor(position / PIECE_TURNS)];
    await load(piece);
    const step = piece.drawn[position - piece.start]?.step;
    return step?.parentNode ? step : piece.node;
  }

  return { node, update, reach };
}

/** Returns a function that draws the fold of a subagent or side call, which holds a transcript of its own. */
function sideEpisode(id, signal) {
  const [summary, problem] = [el("span.side-summary"), el("p.problem", { role: "alert" })];
  let inner;
  function refresh() {
    const show = (found) => (inner.update(found.turns), setChildren(problem));
    getJson("outline", { id }, signal).then(show, (error) => setChildren(problem, error.message));
  }
  const node = fold(summary, () => {
    inner = transcript(id, signal);
    refresh();
    return [problem, inner.node, el("p.step-note", el("a", { href: href("episode", { id }) }, "Open with its chart"))];
  });
  node.classList.add("side");
  return (side) => {
    const faults = side.faulty > 0 && el("span.tag.bad", `faults in ${counted(side.faulty, "turn")}`);
    setChildren(summary, el("span.tag", sideCallName(side.purpose)), faults, el("span.gist", side.task), el("span.number", counted(side.turns, "turn")));
    if (inner) refresh();
    return node;
  };
}
