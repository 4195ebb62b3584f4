"""Compares a request with the prompt that a server rendered from it.

`rendered` has the types. `layout` finds where each part of the request is in the prompt, `lost` lists the parts
that are not there, and `fill` says how much of the context each takes. `review` puts these together.
"""
