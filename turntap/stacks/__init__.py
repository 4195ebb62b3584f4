"""The serving stacks: where they are, the only HTTP client, and how to ask one what it is."""
