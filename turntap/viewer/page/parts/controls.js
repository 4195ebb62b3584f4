// Small controls that several views share.

import { href } from "../address.js";
import { el, fill } from "../dom.js";
import { shortId } from "../words.js";

export const turnLink = (id) => el("a.id", { href: href("turn", { id }) }, shortId(id));
export const liveTag = () => el("span.tag.live", "recording");

/** `cursor` names the parameter that says where a page starts. */
export function pager(view, params, cursor, next, [first, onward] = ["Newest", "Older"]) {
  const link = (at, label) => el("a.button", { href: href(view, { ...params, [cursor]: at }) }, label);
  return el("nav.pager", params[cursor] && link(null, `← ${first}`), next && link(next, `${onward} →`));
}

/** Browsers give no clipboard to plain HTTP beyond loopback, so there the text is shown and selected. */
export function copyButton(label, getText, attributes = {}) {
  const aside = el("span.copied");
  async function click() {
    try {
      const text = await getText();
      if (!navigator.clipboard) return getSelection().selectAllChildren(fill(aside, el("pre", text)));
      await navigator.clipboard.writeText(text);
      button.style.minWidth = `${button.offsetWidth}px`;
      fill(button, "Copied");
      setTimeout(() => fill(button, label), 1500);
    } catch (error) {
      fill(aside, el("span.problem", { role: "alert" }, error.message));
    }
  }
  const button = el("button.button", { ...attributes, click }, label);
  return [button, aside];
}
