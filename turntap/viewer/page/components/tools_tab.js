// Draws a turn's Tools tab: each offered tool with its schema.

import { el } from "../dom.js";
import { counted, joined } from "../format.js";
import { foldedText } from "./text.js";

const SOURCES = { request: "offered", file: "declared by --tools", prompt: "defined in the prompt" };

export function tools({ tools: offered, source, choice }) {
  if (!offered.length) return el("p.empty", "The request has no tools field, and no schema was found in its prompt.");
  const rows = offered.map((tool) =>
    el(
      "details.tool",
      { open: tool.called || offered.length === 1, "data-row": "" },
      el("summary", el("b", tool.name), tool.called && el("span.tag", "called"), el("span.muted", tool.description)),
      foldedText(tool.description, "div.text", 6),
      el("pre", tool.parameters),
    ),
  );
  const lead = joined(`${counted(offered.length, "tool")} ${SOURCES[source]}`, source === "request" && `tool_choice: ${choice}`);
  return [el("p.lead", lead), el("div.card", rows)];
}
