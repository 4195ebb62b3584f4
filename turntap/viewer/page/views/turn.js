// The view of one turn: its position in the episode, its verdict, and one tab of detail.

import { getJson } from "../api.js";
import { curlButton } from "../components/curl.js";
import { episodeStrip, outcomeLabel } from "../components/outcomes.js";
import { TABS } from "../components/tabs.js";
import { attemptTimeline, evidence, otherAttemptNote, replyDigest, settingsList, verdictTags } from "../components/verdict.js";
import { el, setChildren } from "../dom.js";
import { formatNumber, joined, shortId } from "../format.js";
import { region } from "../region.js";
import { href } from "../routes.js";

export function turnView({ params, signal, setBreadcrumbs }) {
  const { id } = params;
  const tab = TABS.has(params.tab) ? params.tab : "conversation";
  const [tabs, aside] = [el("nav.tabs"), el("aside")];
  const panel = region(() => getJson(tab, params, signal), (found) => TABS.get(tab).draw(found, params));
  let fullId, loading;

  function drawEpisode(episode) {
    const index = episode.turns.findIndex((turn) => turn.id === fullId);
    const position = `Turn ${formatNumber(episode.earlier + index + 1)} of ${formatNumber(episode.total)}`;
    return el(
      "div.context",
      el("p", el("b", position), el("span.muted", joined(episode.label, episode.task))),
      episode.total > 1 && episodeStrip(episode, fullId, { tab: params.tab }),
    );
  }

  function drawVerdict(turn) {
    fullId = turn.id;
    const episodePage = ["Episode", href("episode", { id: turn.id })];
    setBreadcrumbs([turn.run, href("run", { run: turn.run })], episodePage, [`Turn ${shortId(turn.id)}`, href("turn", { id })]);
    const listed = [...TABS].filter(([name, { when }]) => name === tab || !when || when(turn));
    const links = listed.map(([name], index) => {
      const to = href("turn", { id, tab: index > 0 && name, attempt: params.attempt });
      const count = name === "replays" && turn.replays > 0 && el("span.muted", formatNumber(turn.replays));
      return el("a", { href: to, "aria-current": name === tab && "page", "data-key": index + 1 }, name, count);
    });
    setChildren(tabs, links);
    setChildren(aside, attemptTimeline(turn, params), settingsList(turn));
    loading = panel.refresh(); // a new attempt or replay shows in the verdict first
    const shown = turn.shown ?? turn;
    return el(
      "div.turn-verdict",
      turn.shown && otherAttemptNote(turn, params),
      el("header", el("h1", outcomeLabel(shown.outcome)), verdictTags(shown), curlButton(params)),
      evidence(shown),
      replyDigest(shown.reply),
    );
  }

  const verdict = region(() => getJson("turn", { id, attempt: params.attempt }, signal), drawVerdict);
  const episode = region(() => getJson("episode", { id }, signal), drawEpisode);
  async function refresh() {
    await verdict.refresh();
    if (fullId) await Promise.all([episode.refresh(), loading]);
  }
  const detail = el("div.detail", tabs, panel.node);
  return { node: [episode.node, el("div.turn", { "data-tab": tab }, verdict.node, detail, aside)], open: refresh, refresh };
}
