// The page's entry point: shows the view that the route names, and polls the server to keep it up to date.

import { events, getJson } from "./api.js";
import { isFiltered } from "./components/filters.js";
import { el, setChildren } from "./dom.js";
import { dropHeldKeys, handleKey, holdKeys, holdKeysOnLink, releaseKeys } from "./keyboard.js";
import { enterPlace, restorePlace } from "./place.js";
import { currentRoute, href } from "./routes.js";
import { playsView } from "./views/plays.js";
import { episodeView } from "./views/episode.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { tokenView } from "./views/token.js";
import { turnView } from "./views/turn.js";

const VIEWS = new Map([["run", runView], ["plays", playsView], ["episode", episodeView], ["turn", turnView]]);
const POLL_MS = 1000;
const main = document.querySelector("main");
const root = document.documentElement;
let view, pending, shownSubject, version, locked;

/** Sets the breadcrumbs and the title. Each step is `[name, href]`, and the last is this view. */
function setBreadcrumbs(...steps) {
  const trail = [["Runs", href("")], ...steps];
  const links = trail.map(([name, to], index) => el("a", { href: to, "data-key": index === trail.length - 2 && "u" }, name));
  setChildren(document.querySelector("#crumbs"), links);
  document.title = `${trail.at(-1)[0]} · turntap`;
}

/** An address with no route opens on what the flags of `turntap ui` select. */
async function goToStart(signal) {
  try {
    const start = await getJson("start", {}, signal);
    if (Object.keys(start.params).length) history.replaceState(history.state, "", href(start.view, start.params));
  } catch {
    // The list of runs fails in the same way, and shows why.
  }
}

async function showView() {
  pending?.abort();
  const { signal } = (pending = new AbortController());
  locked = false;
  if (!location.hash) await goToStart(signal);
  if (signal.aborted) return;
  const { view: name, params } = currentRoute();
  const place = enterPlace();
  holdKeys();
  const next = (VIEWS.get(name) ?? runsView)({ params, signal, place, setBreadcrumbs });
  view = next;
  await next.open(); // the old view stays until there is something to put in its place
  if (signal.aborted) return;
  const focused = main.contains(document.activeElement) && document.activeElement.name;
  setChildren(main, next.node);
  if (focused) main.querySelector(`[name="${focused}"]`)?.focus({ preventScroll: true });
  const subject = [name, params.run, params.id, isFiltered(params)].join();
  if (!restorePlace(place)) {
    if (subject !== shownSubject) scrollTo(0, 0);
    else if (params.before || params.start) main.querySelector(".paged")?.scrollIntoView();
  }
  shownSubject = subject;
  next.shown?.();
  releaseKeys();
}

function askForToken() {
  if (locked) return;
  locked = true;
  dropHeldKeys();
  releaseKeys();
  pending?.abort();
  setChildren(main, tokenView(showView)).querySelector("input").focus();
}

async function poll() {
  const status = document.querySelector("#status");
  try {
    if (!document.hidden && !locked) {
      const latest = (await getJson("version")).version;
      if (latest !== version) view?.refresh();
      version = latest;
      setChildren(status);
    }
  } catch {
    version = undefined;
    setChildren(status, !locked && "Not connected");
  }
  setTimeout(poll, POLL_MS);
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").addEventListener("click", switchTheme);
events.addEventListener("locked", askForToken);
addEventListener("keydown", handleKey);
addEventListener("click", holdKeysOnLink);
addEventListener("pointerdown", dropHeldKeys);
addEventListener("hashchange", showView);
showView().then(poll);
