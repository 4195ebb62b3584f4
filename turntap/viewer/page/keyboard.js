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

export function handleKey(event) {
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
