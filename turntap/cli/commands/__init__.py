"""A module per command, each listed in `turntap.cli.app`. A command's docstring is its `--help`."""
