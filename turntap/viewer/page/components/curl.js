// The button that copies a turn's request as a curl command.

import { getJson } from "../api.js";
import { copyButton } from "./controls.js";

export const curlButton = (params) => copyButton("Copy as curl", async () => (await getJson("curl", params)).command, { "data-key": "c" });
