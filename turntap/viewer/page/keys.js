// The keyboard. An element with `data-key` is pressed by that key, and one with `data-row` is a stop for j and k.

function step(nodes, current, by) {
  const at = nodes.indexOf(current);
  return at < 0 ? nodes[0] : nodes[at + by];
}

function moveRow(by) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const row = step(rows, document.activeElement.closest("[data-row]"), by);
  row?.querySelector("a, summary")?.focus();
}

function moveTurn(by) {
  const open = document.querySelector(".mark[aria-current]");
  const from = open ?? document.activeElement.closest(".strip .mark");
  const next = from && step([...from.parentNode.querySelectorAll(".mark")], from, by);
  if (open) next?.click();
  else next?.focus();
}

const MOVES = {
  j: () => moveRow(1),
  k: () => moveRow(-1),
  ArrowLeft: () => moveTurn(-1),
  ArrowRight: () => moveTurn(1),
};

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target) return MOVES[event.key]?.();
  event.preventDefault();
  if (target.matches("input")) target.focus();
  else target.click();
}
