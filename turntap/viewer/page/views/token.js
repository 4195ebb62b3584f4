// The form that asks for the token that `turntap ui` was started with.

import { saveToken } from "../api.js";
import { el } from "../dom.js";

export function tokenView(onSaved) {
  const input = el("input", { type: "password", required: true, "aria-label": "Token", autocomplete: "off" });
  function submit(event) {
    event.preventDefault();
    saveToken(input.value);
    onSaved();
  }
  return el(
    "form.card.token",
    { submit },
    el("h1", "This page needs its token"),
    el("p.muted", "It is the value of --token or TURNTAP_TOKEN. This browser will remember it."),
    localStorage.getItem("token") && el("p.problem", { role: "alert" }, "The last one was not accepted."),
    el("div.controls", input, el("button.button", "Open")),
  );
}
