"""What the commands that record share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.channels import Channel

if TYPE_CHECKING:
    from turntap.proxy.live_setup import Live
    from turntap.proxy.proxy import Settings

MAX_BODY_MB = 128

UpstreamOption = Annotated[
    str | None,
    typer.Option(
        "--upstream",
        metavar="U",
        help="A URL, a stack's name (ollama, llama.cpp, vllm or sglang, at its usual port), or a name from "
        "the config. [default: ollama]",
    ),
]
RunName = Annotated[
    str | None, typer.Option("--run", metavar="NAME", help="The run to record into. [default: a new name]")
]
Timeout = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", min=0.001, max=1e7, help="The deadline of each request. [default: none]"),
]
ToolsFile = Annotated[
    Path | None,
    typer.Option(
        "--tools", metavar="FILE", help="Definitions of tools that the harness describes only in its prompt."
    ),
]
MaxBody = Annotated[int, typer.Option(metavar="MB", min=1, max=900, help="Refuse a larger turn with a 413.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Print no line for each turn.")]
LiveChannel = Annotated[
    Channel | None,
    typer.Option(
        metavar="C",
        help=f"How tools reach the model: {', '.join(Channel)}. The harness still gets native calls.",
    ),
]
MaxTurns = Annotated[int | None, typer.Option(metavar="N", min=1, help="End an episode after N turns.")]
MaxRepeats = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="End an episode that has made one call more than N times."),
]


def live_from(
    config: Path | None,
    channel: Channel | None,
    template: Path | None,
    turns: int | None,
    repeats: int | None,
) -> "Live | None":
    if not (channel or template or turns or repeats):
        return None

    from turntap.channels import Wording
    from turntap.channels.caps import Caps
    from turntap.proxy.live_setup import Live
    from turntap.stacks.config import load_config

    return Live(channel, Wording.from_config(load_config(config).wording), template, Caps(turns, repeats))


def settings_from(
    db: Path,
    config: Path | None,
    upstream: str | None,
    run: str | None,
    timeout: float | None,
    tools: Path | None,
    max_body: int,
    identify: bool,
    quiet: bool,
) -> "Settings":
    from turntap.proxy.proxy import Settings
    from turntap.proxy.tools_file import read_tools_file
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name
    from turntap.wire.values import encodable

    return Settings(
        database=db,
        upstream=load_config(config).upstream(upstream),
        run=encodable(run) if run else new_run_name("run"),
        timeout=timeout,
        max_body=max_body << 20,
        declared_tools=read_tools_file(tools) if tools else None,
        identify=identify,
        print_turns=not quiet,
    )
