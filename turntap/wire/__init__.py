"""Bytes to meaning, with no I/O.

An `Exchange` is what crossed the wire. `apis` reads it as one neutral `Request` and `Reply`, whichever
API it used. `dialects` reads tool calls that a model wrote as text.
"""
