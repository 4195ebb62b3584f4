// A turn: its place in the episode, its verdict, and one tab of detail.

import { href } from "../address.js";
import { ask } from "../api.js";
import { el, fill } from "../dom.js";
import { copyButton } from "../parts/controls.js";
import { call } from "../parts/messages.js";
import { named, strip } from "../parts/outcomes.js";
import { TABS } from "../parts/tabs.js";
import { evidence, setting, tags, timeline } from "../parts/verdict.js";
import { region } from "../region.js";
import { joined, number, shortId } from "../words.js";

export function turnView({ params, signal, setTrail }) {
  const { id } = params;
  const tab = TABS.has(params.tab) ? params.tab : "conversation";
  const [tabs, aside] = [el("nav.tabs"), el("aside")];
  const panel = region(() => ask(tab, params, signal), (found) => TABS.get(tab)(found, params));
  let fullId, loading;

  function drawEpisode(episode) {
    const at = episode.turns.findIndex((turn) => turn.id === fullId);
    const place = `Turn ${number(episode.earlier + at + 1)} of ${number(episode.total)}`;
    return el(
      "div.context",
      el("p", el("b", place), el("span.soft", joined(episode.label, episode.task))),
      episode.total > 1 && strip(episode, fullId, { tab: params.tab }),
    );
  }

  function drawVerdict(turn) {
    fullId = turn.id;
    setTrail([turn.run, href("run", { run: turn.run })], [`Turn ${shortId(turn.id)}`, href("turn", { id })]);
    const links = [...TABS.keys()].map((name, at) => {
      const to = href("turn", { id, tab: at > 0 && name, attempt: params.attempt });
      const count = name === "replays" && turn.replays > 0 && el("span.soft", number(turn.replays));
      return el("a", { href: to, "aria-current": name === tab && "page", "data-key": at + 1 }, name, count);
    });
    fill(tabs, links);
    fill(aside, timeline(turn, params), setting(turn));
    loading = panel.refresh(); // a new attempt or replay shows in the verdict first
    const curl = copyButton("Copy as curl", async () => (await ask("curl", params)).command, { "data-key": "c" });
    return el(
      "div.judged",
      el("header", el("h1", named(turn.outcome)), tags(turn), curl),
      evidence(turn),
      turn.calls.map(call),
    );
  }

  const verdict = region(() => ask("turn", { id }, signal), drawVerdict);
  const episode = region(() => ask("episode", { id }, signal), drawEpisode);
  async function refresh() {
    await verdict.refresh();
    if (fullId) await Promise.all([episode.refresh(), loading]);
  }
  const detail = el("div.detail", tabs, panel.node);
  return { node: [episode.node, el("div.turn", { "data-tab": tab }, verdict.node, detail, aside)], open: refresh, refresh };
}
