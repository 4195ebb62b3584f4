"""Tasks that both send traffic and analyse it: `turntap demo` and `turntap diagnose --verify`."""
