// Draws an episode's chart: for each turn its prompt, the cached share, its time and any fault. A click opens that turn.

import { el, setChildren } from "../dom.js";
import { formatDuration, formatNumber, joined } from "../format.js";

const MAX_COLUMNS = 200; // past this, a column stands for several turns and shows the worst of them
const MIN_COLUMNS = 12; // so that a short episode's bars are not as wide as the page
const TIME_PARTS = [["prefill", "prefill"], ["decode", "decode"], ["other", "not split"], ["failed", "failed attempts"]];

const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const largest = (values) => values.reduce((most, value) => Math.max(most, value ?? 0), 0);
const seconds = (turn) => sum(turn.times);
const cachedShare = ({ cached, prompt }) => (cached == null || !prompt ? null : Math.min(cached / prompt, 1));
const wholePercent = (share) => `${Math.floor(100 * share)}%`; // 100% only if all of it
const height = (value, top) => `${top > 0 ? (100 * value) / top : 0}%`;
const bar = (part, value, top) => value > 0 && el("i", { "data-part": part, style: { height: height(value, top) } });
const key = (part, text) => el("span.named", el("i.key", { "data-part": part }), text);

/** Names each part of a turn's time, or of their totals, as `[part, text]`. */
function timeTexts(times, estimated) {
  const texts = TIME_PARTS.map(([part, name], index) => {
    const about = estimated && index < 2 ? "about " : "";
    return times[index] >= 0.0005 && [part, `${name} ${about}${formatDuration(times[index])}`];
  });
  return texts.filter(Boolean);
}

/** Says how large and how slow a turn was. */
export function turnFigures(turn) {
  const share = cachedShare(turn);
  const tokens = turn.prompt != null && `${formatNumber(turn.prompt)} tokens`;
  return joined(tokens, share != null && `${wholePercent(share)} cached`, formatDuration(seconds(turn)));
}

// A lane has a `weight`, by which a column chooses its turn, and `draw`. With nothing to draw, it has `missing`.

function promptLane(turns) {
  const [peak, context] = ["prompt", "context"].map((name) => largest(turns.map((turn) => turn[name])));
  const top = Math.max(peak, context);
  const limit = (turn) => turn.context && el("i.limit", { style: { bottom: height(turn.context, top) } });
  return {
    name: "Prompt",
    keys: [key("prompt", `up to ${formatNumber(peak)} tokens`), context ? key("limit", `context ${formatNumber(context)}`) : "context size not known"],
    missing: !peak && "The server gave no token counts.",
    weight: (turn) => turn.prompt ?? -1,
    draw: (turn) => [bar("prompt", turn.prompt, top), limit(turn)],
  };
}

function cacheLane(turns) {
  const known = turns.filter((turn) => cachedShare(turn) != null);
  const total = cachedShare({ cached: sum(known.map((turn) => turn.cached)), prompt: sum(known.map((turn) => turn.prompt)) });
  return {
    name: "Cache",
    keys: [key("cached", `${wholePercent(total)} cached`), key("uncached", "not cached"), known.length < turns.length && el("span", `known for ${formatNumber(known.length)} of ${formatNumber(turns.length)} turns`)],
    missing: !known.length && "The server did not say how much came from its cache.",
    weight: (turn) => 1 - (cachedShare(turn) ?? 2),
    draw: (turn) => cachedShare(turn) != null && [bar("cached", cachedShare(turn), 1), bar("uncached", 1 - cachedShare(turn), 1)],
  };
}

function timeLane(turns, elapsed) {
  const top = largest(turns.map(seconds));
  const totals = TIME_PARTS.map((_, index) => sum(turns.map((turn) => turn.times[index])));
  const between = elapsed - sum(totals);
  const keys = timeTexts(totals, turns.some((turn) => turn.estimated)).map(([part, text]) => key(part, text));
  return {
    name: "Time",
    keys: [keys, el("span", joined(`longest ${formatDuration(top)}`, between >= 0.05 && `${formatDuration(between)} between turns (tools, harness or user)`))],
    weight: seconds,
    draw: (turn) => TIME_PARTS.map(([part], index) => bar(part, turn.times[index], top)),
  };
}

const MARKS = [["faulty", "with a fault"], ["retried", "retried"], ["repaired", "repaired"]]; // gravest first

function faultLane(turns) {
  const gravest = (turn) => MARKS.findIndex(([mark]) => turn[mark]);
  const counts = MARKS.map(([mark, name]) => [mark, name, turns.filter((turn) => turn[mark]).length]);
  return {
    name: "Faults",
    keys: counts.map(([mark, name, count]) => count > 0 && key(mark, `${formatNumber(count)} ${name}`)),
    missing: counts.every(([, , count]) => !count) && "None found, and no retries or repairs.",
    weight: (turn) => (gravest(turn) < 0 ? 0 : MARKS.length - gravest(turn)),
    draw: (turn) => gravest(turn) >= 0 && el("i", { "data-part": MARKS[gravest(turn)][0] }),
  };
}

/** Draws a lane's columns. `events` holds the handlers for a column, which get the position of the turn that it shows. */
function plot(lane, turns, events, minColumns = MIN_COLUMNS) {
  const size = Math.ceil(turns.length / MAX_COLUMNS);
  const columns = [];
  for (let start = 0; start < turns.length; start += size) {
    const weights = turns.slice(start, start + size).map(lane.weight);
    const position = start + weights.indexOf(Math.max(...weights));
    const handlers = Object.fromEntries(Object.entries(events).map(([name, handle]) => [name, () => handle(position)]));
    columns.push(el("span", { "data-position": position, ...handlers }, lane.draw(turns[position])));
  }
  const style = { gridTemplateColumns: `repeat(${Math.max(columns.length, minColumns)}, minmax(0, 1fr))` };
  return el(columns.length > 80 ? "div.plot.dense" : "div.plot", { "data-lane": lane.name, "aria-hidden": "true", style }, columns);
}

function axis(count) {
  const size = Math.ceil(count / MAX_COLUMNS);
  const slots = size * Math.max(Math.ceil(count / size), MIN_COLUMNS);
  const unit = 10 ** Math.floor(Math.log10(Math.max(count / 8, 1)));
  const step = unit * [1, 2, 5, 10].find((factor) => count / (unit * factor) <= 8);
  const numbers = new Set([1, ...Array.from({ length: Math.floor(count / step) }, (_, index) => step * (index + 1))]);
  const tick = (number) => el("span", { style: { left: `${(100 * (number - 0.5)) / slots}%` } }, formatNumber(number));
  return el("div.axis", { "aria-hidden": "true" }, [...numbers].map(tick));
}

export const faultPlot = (turns, goTo) => plot(faultLane(turns), turns, { click: goTo }, 1);

export function episodeChart({ turns, elapsed }, goTo) {
  const size = Math.ceil(turns.length / MAX_COLUMNS);
  const hint = joined("Click a turn to go to it", size > 1 && `each bar shows the worst of ${formatNumber(size)} turns`);
  const readout = el("p.readout.muted", hint);
  function describe(position) {
    const turn = turns[position];
    const times = timeTexts(turn.times, turn.estimated).map(([, text]) => text).join(", ");
    setChildren(readout, el("b", `Turn ${formatNumber(position + 1)}`), " ", joined(turnFigures(turn), times, turn.note));
  }
  const lanes = [promptLane(turns), cacheLane(turns), timeLane(turns, elapsed), faultLane(turns)].map((lane) =>
    el(
      "div.lane",
      el("p", el("b", lane.name), lane.missing || lane.keys),
      !lane.missing && plot(lane, turns, { click: goTo, pointerenter: describe }),
    ),
  );
  return el("section.episode-chart", { pointerleave: () => setChildren(readout, hint) }, lanes, axis(turns.length), readout);
}
