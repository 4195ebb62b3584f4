"""What every command has in common: its help's layout, `--verbose`, and errors for wrong usage or a missing extra."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from turntap.errors import InputError
from turntap.extras import advise_install

EXAMPLE_PREFIX = "Example: "
_VERBOSE_HELP = "Write a debug log to stderr, as TURNTAP_LOG=debug does."


def _remember_verbose(ctx: typer.Context, given: bool) -> None:
    if given:
        ctx.meta["verbose"] = True  # turntap and its command share one `meta`


Verbose = Annotated[
    bool, typer.Option("--verbose", callback=_remember_verbose, expose_value=False, help=_VERBOSE_HELP)
]


class TurntapCommand(TyperCommand):
    """A command whose help shows no Python types or ranges, and keeps its example on one line, to be copied."""

    def get_params(self, ctx: Any) -> list[Any]:
        """Accept turntap's own --verbose among this command's flags too."""
        verbose = [each for each in ctx.find_root().command.params if each.name == "verbose"]
        return [*super().get_params(ctx), *verbose]

    def invoke(self, ctx: Any) -> Any:
        from turntap.log import configure_log

        configure_log(verbose="verbose" in ctx.meta)
        return super().invoke(ctx)

    def help_paragraphs(self) -> list[str]:
        return [" ".join(each.split()) for each in inspect.cleandoc(self.help or "").split("\n\n")]

    def parameter_help(self) -> dict[str, str]:
        """Map each argument and option, as it is typed, to its help."""
        return {_format_name(each): _format_help(each) for each in self.params}

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return ["[OPTIONS]", *(_format_name(a) if a.required else f"[{_format_name(a)}]" for a in arguments)]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        self.format_usage(ctx, formatter)
        for paragraph in self.help_paragraphs():
            formatter.write_paragraph()
            with formatter.indentation():
                if paragraph.startswith(EXAMPLE_PREFIX):
                    formatter.write(f"  {paragraph}\n")
                else:
                    formatter.write_text(paragraph)
        common = {"--verbose": _VERBOSE_HELP, "-h, --help": "Show this message and exit."}
        with formatter.section("Arguments and options"):
            formatter.write_dl(list((self.parameter_help() | common).items()))


def explain_usage_error(error: typer.TyperException) -> str:
    """Word one of Typer's errors like turntap's own: what is wrong, then what to do."""
    parameter, context = getattr(error, "param", None), getattr(error, "ctx", None)
    if parameter and error.message:
        problem = f"{parameter.opts[0]} is wrong: {error.message.removeprefix('Value error, ')}"
    else:
        problem = error.format_message()
    stop = "" if problem.endswith((".", "?")) else "."
    return f"{problem}{stop} See `{context.command_path if context else 'turntap'} --help`."


def _format_name(parameter: Any) -> str:
    if parameter.param_type_name == "argument":
        return f"{parameter.metavar}{'' if parameter.nargs == 1 else '...'}"
    names = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return f"{names} {parameter.metavar or ''}".rstrip()


def _format_help(parameter: Any) -> str:
    from turntap.stacks.registry import DEFAULT_STACK, STACKS  # slow, and `turntap --help` needs none

    text: str = parameter.help
    text = text.replace("{stacks}", ", ".join(STACKS)).replace("{default_stack}", DEFAULT_STACK.name)
    if parameter.default is not None and not isinstance(parameter.default, bool):
        text += f" [default: {parameter.default}]"
    return f"{text} [env: {parameter.envvar}]" if parameter.envvar else text


@contextmanager
def require_extra(extra: str, package: str, condition: str = "") -> Iterator[None]:
    """Turn a failed import of `package`, within the block, into advice on installing `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise InputError(f"This needs {package}{condition}. {advise_install(extra)}") from None
