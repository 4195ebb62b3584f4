"""Suites: cases with known answers, their file formats, and whether a call was the right one.

A *case* is a question with its tools and the calls that answer it. A multi-turn case has several *rounds*, each
opened by the user, and in each the model may take several *steps*. A *provider* is the user's own implementation
of the tools, and *simulators* are BFCL's. Only `files`, `provider` and `bfcl_package` do I/O.
"""
