"""Makes a failing request as small as it can be."""
