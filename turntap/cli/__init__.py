"""The command line: a thin module per command, each listed in `app`.

Each command imports what does its work when it runs, so that `--help` is quick.
"""
