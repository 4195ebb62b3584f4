// Remembers, for each entry of the browser's history, where the reader was, so that Back and a reload return there.

const places = new Map(JSON.parse(sessionStorage.getItem("places")));
const MAX_SAVED = 100;
const allDetails = () => [...document.querySelectorAll("main details[data-name]")];
let shown; // the place of the view that is on screen

history.scrollRestoration = "manual"; // the browser would scroll before the view has loaded

function noteShown() {
  if (!shown) return;
  shown.scrollY = scrollY;
  shown.open = Object.fromEntries(allDetails().map((details) => [details.dataset.name, details.open]));
}

/** Returns the record of this history entry, to which a view may add. It has a `scrollY` if it was shown before. */
export function enterPlace() {
  noteShown();
  if (!history.state?.place) history.replaceState({ ...history.state, place: Math.random() }, "");
  const key = history.state.place;
  if (!places.has(key)) places.set(key, {});
  return places.get(key);
}

/** Call it once the place's view is on screen. Returns whether the reader had been there, and now is again. */
export function restorePlace(place) {
  shown = place;
  if (place.scrollY === undefined) return false;
  for (const details of allDetails()) details.open = place.open[details.dataset.name] ?? details.open;
  scrollTo(0, place.scrollY);
  return true;
}

addEventListener("pagehide", () => {
  noteShown();
  sessionStorage.setItem("places", JSON.stringify([...places].slice(-MAX_SAVED)));
});
