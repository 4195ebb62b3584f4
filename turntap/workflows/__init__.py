"""What needs two of `proxy`, `replay` and `analysis`."""
