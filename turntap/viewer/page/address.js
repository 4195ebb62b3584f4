// The URL's fragment says all that is on screen, as `#/turn?id=3f2a&tab=raw`.

export function encode(params) {
  return new URLSearchParams(Object.entries(params).filter(([, value]) => value)).toString();
}

export function href(view, params = {}) {
  const query = encode(params);
  return `#/${view}${query && `?${query}`}`;
}

export function here() {
  const [view, ...query] = location.hash.slice(2).split("?");
  return { view, params: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}
