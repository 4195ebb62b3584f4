// Builds and reads the page's routes. The URL's fragment says all that is on screen, as in `#/turn?id=3f2a&tab=raw`.

export function encodeQuery(params) {
  return new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
}

export function href(view, params = {}) {
  const query = encodeQuery(params);
  return `#/${view}${query && `?${query}`}`;
}

export function currentRoute() {
  const [view, ...query] = location.hash.slice(2).split("?");
  return { view, params: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}
