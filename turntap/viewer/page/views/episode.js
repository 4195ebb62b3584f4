// The view of one episode: what went wrong, a chart over its turns, and its transcript.

import { getJson } from "../api.js";
import { liveTag } from "../components/controls.js";
import { episodeChart, faultPlot } from "../components/episode_chart.js";
import { transcript } from "../components/transcript.js";
import { faultSource, sideCallName } from "../components/transcript_turn.js";
import { el, setChildren } from "../dom.js";
import { counted, formatDuration, formatNumber, formatTime, joined, shortId } from "../format.js";
import { region } from "../region.js";
import { href } from "../routes.js";

const NAMED_TOOLS = 8;

export function episodeView({ params, signal, setBreadcrumbs }) {
  const { id } = params;
  const body = transcript(id, signal);
  const [total, overview] = [el("span.muted"), el("div.overview")];
  let episode, pendingGoal, start;

  /** Keeps a turn in the address, so that Back and a reload return to it. */
  const remember = (turnId) => history.replaceState(history.state, "", href("episode", { id: turnId }));

  function show(step) {
    body.node.querySelector(".step[aria-current]")?.removeAttribute("aria-current");
    step.setAttribute("aria-current", "true");
    // A side call is folded, and so is a subagent that had a fault.
    for (const fold of step.querySelectorAll(":scope > details:is(:first-child, :has(> summary .tag.bad))")) fold.open = true;
    step.scrollIntoView();
    step.querySelector("a")?.focus({ preventScroll: true });
  }

  async function goTo(position) {
    pendingGoal = position;
    const step = await body.reach(position);
    if (signal.aborted || pendingGoal !== position) return;
    pendingGoal = undefined;
    show(step);
    remember(episode.turns[position].id);
    number.value = position + 1;
  }

  /** Returns the position of the turn being read: the one last gone to while it is on screen, or else the top one. */
  function readingPosition() {
    const edge = toolbar.getBoundingClientRect().bottom + 10;
    const isOnScreen = (step) => step.getBoundingClientRect().bottom > edge && step.getBoundingClientRect().top < innerHeight;
    const steps = [...body.node.querySelectorAll(":scope > .piece > .step")].filter(isOnScreen);
    const step = steps.find((each) => each.matches("[aria-current]")) ?? (scrollY > 0 && steps[0]);
    return step ? Number(step.dataset.position) : -1;
  }

  function showPosition() {
    if (document.activeElement !== number) number.value = readingPosition() + 1 || "";
  }
  addEventListener("scrollend", showPosition, { signal });

  /** Goes to the next turn with a fault, and after the last to the first. */
  function nextFault() {
    const faulty = episode.turns.flatMap((turn, position) => (turn.faulty ? [position] : []));
    const from = pendingGoal ?? readingPosition();
    goTo(faulty.find((position) => position > from) ?? faulty[0]);
  }

  function goToTyped({ key }) {
    if (key === "Enter" && number.value) goTo(Math.min(Math.max(Math.trunc(number.value), 1), episode.turns.length) - 1);
  }

  const number = el("input", { type: "number", min: 1, placeholder: "1", "aria-label": "Go to turn", "data-key": "g", keydown: goToTyped });
  const next = el("button.button", { click: nextFault }, "Next fault");
  const top = el("button.button", { click: () => scrollTo(0, 0) }, "Chart");
  const toolbar = el("nav.episode-bar", { hidden: "", "aria-label": "Turns" }, el("label", "Turn", number, total), overview, next, top);

  function draw(found) {
    episode = found;
    setBreadcrumbs([found.run, href("run", { run: found.run })], [`Episode ${found.label ?? shortId(found.id)}`, href("episode", { id: found.id })]);
    body.update(found.turns);
    setChildren(total, `of ${formatNumber(found.turns.length)}`);
    setChildren(overview, faultPlot(found.turns, goTo));
    toolbar.hidden = false;
    next.hidden = !found.turns.some((turn) => turn.faulty);
    next.dataset.key = next.hidden ? "" : "n";
    return [heading(found), faultList(found, goTo), episodeChart(found, goTo)];
  }

  function rememberLeaving({ target }) {
    const step = target.closest("a") && [...body.node.querySelectorAll(".step")].find((each) => each.contains(target));
    if (step) remember(step.dataset.id);
  }
  body.node.addEventListener("click", rememberLeaving);

  const summary = region(() => getJson("outline", { id }, signal), draw);
  return {
    node: [summary.node, toolbar, body.node],
    async open() {
      await summary.refresh();
      if (episode) start = await body.reach(params.top ? 0 : episode.position);
    },
    shown() {
      if (!episode?.position || params.top) return;
      number.value = episode.position + 1;
      show(start);
    },
    refresh: summary.refresh,
  };
}

function callCounts(calls) {
  if (!calls.length) return null;
  const named = calls.slice(0, NAMED_TOOLS).map(([name, count], index) => [index > 0 && " · ", el("code", name), `\u00a0×${formatNumber(count)}`]);
  return el("p.call-counts.muted", "Called ", named, calls.length > NAMED_TOOLS && ` · ${counted(calls.length - NAMED_TOOLS, "more tool")}`);
}

function heading(episode) {
  const facts = joined(counted(episode.turns.length, "turn"), formatDuration(episode.elapsed), episode.models.join(", "), episode.stack, episode.channel !== "native" && `${episode.channel} channel`, formatTime(episode.started));
  const purpose = episode.purpose !== "main" && sideCallName(episode.purpose);
  const parent = episode.parent && [" of ", el("a.id", { href: href("episode", { id: episode.parent }) }, shortId(episode.parent))];
  const { succeeded, ending } = episode.result ?? {};
  const result = ending && el(succeeded ? "span.tag" : "span.tag.bad", `the task ${succeeded ? "succeeded" : "failed"} (${ending})`);
  return el(
    "header.episode-heading",
    el("h1", episode.task || `Episode ${shortId(episode.id)}`),
    el("p.muted", purpose && [purpose, parent, " · "], facts, " ", result, " ", episode.live && liveTag()),
    callCounts(episode.calls),
    episode.replayed && el("p.note", "This is a replay. The replies are new, but each request holds the recorded history and results."),
  );
}

function faultList({ faults, unchecked, run }, goTo) {
  const rows = faults.map((fault) => {
    const hidden = fault.in_side_calls > 0 && `${formatNumber(fault.in_side_calls)} in side calls`;
    const where = joined(counted(fault.turns, "turn"), hidden, `${fault.turns > 1 ? "from" : "at"} turn ${formatNumber(fault.position + 1)}`);
    return el(fault.note ? "button.fault-row.minor" : "button.fault-row", { click: () => goTo(fault.position) }, el("b", fault.headline), el("span.muted", faultSource(fault)), el("span.where", where));
  });
  const gap = unchecked > 0 && `${counted(unchecked, "exchange")} of this run could not be checked, and may belong here.`;
  const isClear = faults.every((fault) => fault.note);
  const clear = rows.length ? "That failed no turn, and no other fault was found in these turns." : "No fault was found in these turns.";
  const more = el("a", { href: href("run", { run }) }, isClear ? "Some show only over the whole run." : "The run's page has the fixes.");
  return el("section.episode-faults", rows.length > 0 && el("div.card", rows), el("p.note", isClear && clear, " ", more, " ", gap && el("span.problem", gap)));
}
