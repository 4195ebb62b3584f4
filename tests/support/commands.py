"""The command line's own definitions."""

import typer

from turntap.cli.app import app

COMMANDS = typer.main.get_command(app).commands
LISTING = ["runs", "turns", "plays", "report", "diagnose", "compare", "score", "gate", "sweep", "probe"]
"""The commands that take all the usual formats."""


def options(command):
    return {max(each.opts, key=len): each for each in command.params if each.param_type_name == "option"}


def formats(command):
    return options(command)["--format"].help.removeprefix("One of ").partition(".")[0].split(", ")
