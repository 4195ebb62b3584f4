// Showing the view that the address names, and keeping it up to date.

import { here, href } from "./address.js";
import { ask, events } from "./api.js";
import { el, fill } from "./dom.js";
import { onKey } from "./keys.js";
import { isFiltered } from "./parts/filters.js";
import { runView } from "./views/run.js";
import { runsView } from "./views/runs.js";
import { tokenView } from "./views/token.js";
import { turnView } from "./views/turn.js";

const VIEWS = new Map([["run", runView], ["turn", turnView]]);
const POLL = 1000;
const main = document.querySelector("main");
const root = document.documentElement;
let view, leaving, subject, version, locked;

/** Each step is a name and its address. The last is this view. */
function setTrail(...steps) {
  const trail = [["Runs", href("")], ...steps];
  const links = trail.map(([name, to], at) => el("a", { href: to, "data-key": at === trail.length - 2 && "u" }, name));
  fill(document.querySelector("#crumbs"), links);
  document.title = `${trail.at(-1)[0]} · turntap`;
}

async function show() {
  leaving?.abort();
  const { signal } = (leaving = new AbortController());
  const { view: name, params } = here();
  locked = false;
  const next = (VIEWS.get(name) ?? runsView)({ params, signal, setTrail });
  view = next;
  await next.open(); // the old view stays until there is something to put in its place
  if (signal.aborted) return;
  const focused = main.contains(document.activeElement) && document.activeElement.name;
  fill(main, next.node);
  if (focused) main.querySelector(`[name="${focused}"]`)?.focus({ preventScroll: true });
  const opened = [name, params.run, params.id, isFiltered(params)].join();
  if (opened !== subject) scrollTo(0, 0);
  else if (params.before || params.start) main.querySelector(".paged")?.scrollIntoView();
  subject = opened;
}

function lock() {
  if (locked) return;
  locked = true;
  leaving?.abort();
  fill(main, tokenView(show)).querySelector("input").focus();
}

async function poll() {
  const status = document.querySelector("#status");
  try {
    if (!document.hidden && !locked) {
      const latest = (await ask("version")).version;
      if (latest !== version) view.refresh();
      version = latest;
      fill(status);
    }
  } catch {
    version = undefined;
    fill(status, !locked && "Not connected");
  }
  setTimeout(poll, POLL);
}

function switchTheme() {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  localStorage.setItem("theme", root.dataset.theme);
}

root.dataset.theme = localStorage.getItem("theme") ?? "";
document.querySelector("#theme").addEventListener("click", switchTheme);
events.addEventListener("locked", lock);
addEventListener("keydown", onKey);
addEventListener("hashchange", show);
show().then(poll);
