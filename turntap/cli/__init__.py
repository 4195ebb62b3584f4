"""The command line. `app` is its entry point, `commands` has a module per command, and the rest is shared.

A function here imports what does its work only when it runs, so that `--help` is quick.
"""
