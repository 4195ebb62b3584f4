"""The serving stacks: what turntap knows about each, and how it talks to them.

A *stack* is a kind of server, such as Ollama. Each has a module that ends in its `Stack`, and a place in
`registry`. An *upstream* is one running server. A *look-up* asks an upstream which stack it is.
"""
