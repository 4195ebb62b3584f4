"""What turntap knows about each coding agent: how to point it at the proxy, and which of its settings fix a fault.

`definition` has the types, each agent has a module, and `registry` lists them. They read an agent's config files,
and write none: a `Setup` only describes the arguments, variables and temporary files that `turntap run` then uses.
"""
