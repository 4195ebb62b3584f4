// Asking the server. The token stays in this origin's storage: a cookie would go to every port of the host.

import { encode } from "./address.js";

export const events = new EventTarget();

export function keepToken(token) {
  // A header's value is bytes.
  localStorage.setItem("token", String.fromCharCode(...new TextEncoder().encode(token)));
}

export async function request(name, params = {}, signal = undefined) {
  const token = localStorage.getItem("token");
  const headers = token ? { "X-Turntap-Token": token } : {};
  const response = await fetch(`api/${name}?${encode(params)}`, { headers, signal });
  if (response.ok) return response;
  if (response.status === 401) events.dispatchEvent(new Event("locked"));
  throw new Error((await response.json()).error.message.replace(/^turntap: /, ""));
}

export async function ask(name, params, signal) {
  return (await request(name, params, signal)).json();
}
