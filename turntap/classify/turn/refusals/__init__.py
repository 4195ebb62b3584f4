"""Finds what in a request made the server refuse it, from the server's words and the request's structure together.

A reason is given only where the request has the thing that the words are about. `explain` tries each subject:
`routes`, `schemas`, `images`, `arguments` and `roles`. They read the server's message through `complaint`.
`history` is tried before them all, for reasoning, calls, results and ids.
"""
