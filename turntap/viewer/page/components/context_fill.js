// Draws what fills a turn's context: a bar against the context's size, and the tokens of each part.

import { el } from "../dom.js";
import { counted, formatNumber } from "../format.js";

const TITLES = { system: "system prompt", history: "history", results: "tool results", template: "template and markup" };
const sum = (shares) => shares.reduce((total, share) => total + share.tokens, 0);

/** Draws `[name, tokens]` parts side by side, on a scale of `whole` tokens. */
export function tokenBar(parts, whole, ...more) {
  const segment = ([name, tokens]) => el("span", { "data-part": name, style: { width: `${(100 * tokens) / whole}%` } });
  return el("div.token-bar", { "aria-hidden": "true" }, parts.filter(([, tokens]) => tokens > 0).map(segment), more);
}

export const swatch = (name) => el("span.swatch", { "data-part": name });

function explanation({ of_request, server_count, redacted, context_size: size }, total) {
  return [
    of_request ? "Estimated from the request, and may be a quarter off." : "~ marks an estimate.",
    of_request && server_count && `The server counted ${counted(server_count, "token")}.`,
    redacted && "A redacted export has changed the texts, and so their sizes.",
    !size && "The context’s size is not known, so the shares are of the prompt.",
    size && total > size && "The line is where the context ends.",
  ].filter(Boolean).join(" ");
}

export function contextFill(fill) {
  const { shares, context_size: size } = fill;
  const total = sum(shares);
  const sections = [...Map.groupBy(shares, (share) => share.section)];
  function cells(title, tokens, mark = "~") {
    const percent = (100 * tokens) / (size || total || 1);
    return [el("span.title", title), el("span.number", mark + formatNumber(tokens)), el("span.number.muted", percent > 0 && percent < 1 ? "<1%" : `${Math.round(percent)}%`)];
  }
  const rows = sections.map(([section, members]) => {
    if (section !== "tool") return el("div.fill-row", cells([swatch(section), TITLES[section]], sum(members)));
    const tools = members.map(({ tool, tokens }) => el("div.fill-row.tool-share", cells(el("code", tool), tokens)));
    return el("details", { "data-name": "tool shares" }, el("summary.fill-row", cells([swatch(section), counted(members.length, "tool")], sum(members))), tools);
  });
  const limit = size && total > size && el("i", { style: { left: `${(100 * size) / total}%` } });
  return el(
    "section.context-fill",
    el("h2", "What fills the context", size && el("span.muted", `of ${counted(size, "token")}`)),
    tokenBar(sections.map(([section, members]) => [section, sum(members)]), Math.max(total, size), limit),
    rows,
    el(limit ? "div.fill-row.total.problem" : "div.fill-row.total", cells("in all", total, fill.total_counted ? "" : "~")),
    el("p.note", explanation(fill, total)),
  );
}
