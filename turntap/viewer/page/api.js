// Calls the server's endpoints. The token stays in this origin's storage: a cookie would go to every port of the host.

import { encodeQuery } from "./routes.js";

export const events = new EventTarget();

export function saveToken(token) {
  // A header's value is bytes.
  localStorage.setItem("token", String.fromCharCode(...new TextEncoder().encode(token)));
}

export async function request(name, params = {}, signal = undefined) {
  const token = localStorage.getItem("token");
  const headers = token ? { "X-Turntap-Token": token } : {};
  const response = await fetch(`api/${name}?${encodeQuery(params)}`, { headers, signal });
  if (response.ok) return response;
  if (response.status === 401) events.dispatchEvent(new Event("locked"));
  throw new Error((await response.json()).error.message.replace(/^turntap: /, ""));
}

export async function getJson(name, params, signal) {
  return (await request(name, params, signal)).json();
}
