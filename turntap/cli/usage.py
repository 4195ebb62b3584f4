"""A command's help, and the one line for a mistake on the command line."""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from turntap.log import configure_log

EXAMPLE = "Example: "
_VERBOSE_HELP = "Write a debug log to stderr, as TURNTAP_LOG=debug does."


def _remember_verbose(ctx: typer.Context, given: bool) -> None:
    if given:
        ctx.meta["verbose"] = True  # turntap and its command share one `meta`


Verbose = Annotated[
    bool,
    typer.Option("--verbose", callback=_remember_verbose, expose_value=False, help=_VERBOSE_HELP),
]


class Command(TyperCommand):
    """Help without Python's types or a range's algebra, and with an example that can be copied whole."""

    def get_params(self, ctx: Any) -> list[Any]:
        """Accept turntap's own --verbose among this command's flags too."""
        verbose = [each for each in ctx.find_root().command.params if each.name == "verbose"]
        return [*super().get_params(ctx), *verbose]

    def invoke(self, ctx: Any) -> Any:
        configure_log(verbose="verbose" in ctx.meta)
        return super().invoke(ctx)

    def paragraphs(self) -> list[str]:
        return [" ".join(each.split()) for each in inspect.cleandoc(self.help or "").split("\n\n")]

    def parameters(self) -> Iterator[tuple[str, str]]:
        """Each as it is typed, and what it means."""
        return ((_typed(each), _meaning(each)) for each in self.params)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = (each for each in self.params if each.param_type_name == "argument")
        return ["[OPTIONS]", *(_typed(each) if each.required else f"[{_typed(each)}]" for each in arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        for paragraph in self.paragraphs():
            formatter.write_paragraph()
            with formatter.indentation():
                if paragraph.startswith(EXAMPLE):
                    formatter.write(f"  {paragraph}\n")
                else:
                    formatter.write_text(paragraph)
        with formatter.section("Arguments and options"):
            common = [("--verbose", _VERBOSE_HELP), ("-h, --help", "Show this message and exit.")]
            formatter.write_dl([*self.parameters(), *common])


def explain(mistake: typer.TyperException) -> str:
    """As our own errors read: what is wrong, then what to do."""
    parameter, context = getattr(mistake, "param", None), getattr(mistake, "ctx", None)
    if parameter and mistake.message:
        problem = f"{parameter.opts[0]} is wrong: {mistake.message.removeprefix('Value error, ')}"
    else:
        problem = mistake.format_message()
    stop = "" if problem.endswith((".", "?")) else "."
    return f"{problem}{stop} See `{context.command_path if context else 'turntap'} --help`."


def _typed(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return f"{parameter.metavar}{'' if parameter.nargs == 1 else '...'}"
    names = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return f"{names} {parameter.metavar or ''}".rstrip()


def _meaning(parameter: Any) -> str:
    default = parameter.default
    has_value = default is not None and not isinstance(default, bool)
    asides = [f"[default: {default}]"] * has_value + [f"[env: {parameter.envvar}]"] * bool(parameter.envvar)
    return " ".join([parameter.help, *asides])
