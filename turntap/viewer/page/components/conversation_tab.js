// Draws a turn's Conversation tab: what is new since the model last spoke, and its reply. The rest is folded.

import { el, showMoreButton } from "../dom.js";
import { counted } from "../format.js";
import { message, reply } from "./messages.js";

const [SHARED_LINES, FEWEST_LINES] = [16, 2]; // the new messages share these lines, which keeps the reply near
const EARLIER_AT_ONCE = 100;

/** Builds the button for these messages. It shows the latest of them, below a button for any others. */
function earlierButton(messages) {
  if (!messages.length) return null;
  const [rest, latest] = [messages.slice(0, -EARLIER_AT_ONCE), messages.slice(-EARLIER_AT_ONCE)];
  const isSystemPrompt = messages.every(({ role }) => role === "system");
  const label = isSystemPrompt ? "the system prompt" : `${rest.length ? `${latest.length} of ` : ""}${counted(messages.length, "earlier message")}`;
  return showMoreButton(`Show ${label}`, () => [earlierButton(rest), latest.map((each) => message(each))]);
}

export function conversation({ unread, messages, first_new: firstNew, reply: answer }) {
  const added = messages.slice(firstNew);
  const lines = Math.max(Math.floor(SHARED_LINES / added.length), FEWEST_LINES);
  const shown = [earlierButton(messages.slice(0, firstNew)), added.map((each) => message(each, { lines }))];
  return [unread && el("p.problem", unread), el("div.card.messages", shown, reply(answer))];
}
