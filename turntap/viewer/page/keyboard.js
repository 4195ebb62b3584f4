// Keyboard shortcuts. An element with `data-key` is pressed by that key, and j and k move between those with `data-row`.

function neighbour(nodes, current, offset) {
  const index = nodes.indexOf(current);
  return index < 0 ? nodes[0] : nodes[index + offset];
}

function moveRow(offset) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = neighbour(rows, document.activeElement.closest("[data-row]"), offset);
  row?.querySelector("a, summary")?.focus();
}

function moveTurn(offset) {
  const open = document.querySelector(".mark[aria-current]");
  const from = open ?? document.activeElement.closest(".strip .mark");
  const next = from && neighbour([...from.parentNode.querySelectorAll(".mark")], from, offset);
  if (open) next?.click();
  else next?.focus();
}

const MOVES = {
  j: () => moveRow(1),
  k: () => moveRow(-1),
  ArrowLeft: () => moveTurn(-1),
  ArrowRight: () => moveTurn(1),
};

// While a view loads, the one before it is still on screen. Keys wait here, and then act on the new one.
const held = [];
let isLoading = false;

const keyTarget = (key) => document.querySelector(`[data-key="${CSS.escape(key)}"]`);

function press(key) {
  const target = keyTarget(key);
  if (!target) MOVES[key]?.();
  else if (target.matches("input")) target.focus();
  else target.click();
}

/** Does with a held key what the browser would have done, or else presses it. */
function pressLate(key) {
  const focused = document.activeElement;
  if (focused.matches("input")) {
    if (key.length === 1) focused.value += key;
    else focused.dispatchEvent(new KeyboardEvent("keydown", { key }));
  } else if (key === "Enter") focused.click();
  else press(key);
}

export function holdKeys() {
  isLoading = true;
}

/** Holds keys from the click on a link, since `hashchange` may come after the next key. */
export function holdKeysOnLink(event) {
  const link = event.target.closest("a[href^='#/']");
  const staysHere = event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (link && !staysHere && link.getAttribute("href") !== location.hash) holdKeys();
}

export function releaseKeys() {
  isLoading = false;
  while (held.length && !isLoading) pressLate(held.shift());
}

export function dropHeldKeys() {
  held.length = 0;
}

function mustWait(key) {
  if (!isLoading) return false;
  if (held.length) return key.length === 1 || key === "Enter" || key in MOVES;
  return key in MOVES || (/^\S$/.test(key) && !keyTarget(key)?.matches(".top > button"));
}

export function handleKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "Escape") dropHeldKeys();
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (mustWait(event.key)) {
    event.preventDefault();
    if (!event.repeat) held.push(event.key); // or the turns would run on after the key is let go
    return;
  }
  if (keyTarget(event.key)) event.preventDefault();
  press(event.key);
}
