"""The way back from `apis`: a neutral request as a chat completion or a prompt, and a reply in any API."""
