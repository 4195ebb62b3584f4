// Small controls that several views share.

import { el, setChildren } from "../dom.js";
import { shortId } from "../format.js";
import { href } from "../routes.js";

export const turnLink = (id) => el("a.id", { href: href("turn", { id }) }, shortId(id));
export const liveTag = () => el("span.tag.live", "recording");

/** Builds the links to the first and the next page. `cursor` names the parameter that says where a page starts. */
export function pager(view, params, cursor, next, [first, more] = ["Newest", "Older"]) {
  const link = (start, label) => el("a.button", { href: href(view, { ...params, [cursor]: start }) }, label);
  return el("nav.pager", params[cursor] && link(null, `← ${first}`), next && link(next, `${more} →`));
}

/** Builds a copy button. Plain HTTP beyond loopback gets no clipboard, so there the text is shown and selected. */
export function copyButton(label, getText, attributes = {}) {
  const feedback = el("span.copied");
  async function click() {
    try {
      const text = await getText();
      if (!navigator.clipboard) return getSelection().selectAllChildren(setChildren(feedback, el("pre", text)));
      await navigator.clipboard.writeText(text);
      button.style.minWidth = `${button.offsetWidth}px`;
      setChildren(button, "Copied");
      setTimeout(() => setChildren(button, label), 1500);
    } catch (error) {
      setChildren(feedback, el("span.problem", { role: "alert" }, error.message));
    }
  }
  const button = el("button.button", { ...attributes, click }, label);
  return [button, feedback];
}
