"""Parse what crossed the wire between a harness and a stack. Nothing here does I/O.

- An `Exchange` holds the bytes of one request and its reply. `parse_exchange` is the way to read one.
- `apis` reads those bytes as a `Request` and a `Reply` (`types`), whichever API they are in, and writes them back.
- `dialects` reads tool calls that a model wrote as text.
- `chat_template` renders a conversation as the prompt that a model gets.
"""
