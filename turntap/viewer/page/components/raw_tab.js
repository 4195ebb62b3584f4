// Draws a turn's Raw tab: the headers and bytes of its request and its reply.

import { request } from "../api.js";
import { definitionList, el, setChildren } from "../dom.js";
import { counted, shortId } from "../format.js";

const PART_TITLES = { request: "From the client", sent: "To the stack, as rewritten", response: "From the stack" };

function downloadButton(label, name, params) {
  const failure = el("p.problem", { role: "alert" });
  async function click() {
    setChildren(failure);
    try {
      const url = URL.createObjectURL(await (await request("body", params)).blob());
      el("a", { href: url, download: name }).click();
      URL.revokeObjectURL(url);
    } catch (error) {
      const isOffline = error instanceof TypeError; // as fetch reports it
      setChildren(failure, `The download failed. ${isOffline ? "Check that turntap ui is running, and try again." : error.message}`);
    }
  }
  return [el("button.button", { click }, label), failure];
}

export function raw({ id, parts }, params) {
  return parts.map(({ part, line, headers, size, text }) => {
    const save = downloadButton(`Download ${counted(size, "byte")}`, `${shortId(id)}-${part}.bin`, { ...params, part });
    return el(
      "div.card.part",
      el("header", el("h3", PART_TITLES[part]), el("code", line), size > 0 && save),
      headers.length > 0 && definitionList(headers.map(([name, value]) => [name, value || " "])),
      text && el("pre", { tabindex: 0 }, text),
    );
  });
}
