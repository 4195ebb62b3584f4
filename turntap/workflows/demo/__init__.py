"""The whole story with no model: `story` runs against real servers to make the `tape`, and then against the tape."""
