"""A small stand-in for the bfcl-eval package, with its interface and none of its code, data or sentences."""
