"""Turns the flags of `run` and `serve` into the proxy's settings."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turntap.proxy.live_setup import Live
    from turntap.proxy.proxy import Settings


def build_proxy_settings(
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
    from turntap.wire.json_values import fix_surrogates

    return Settings(
        database=db,
        upstream=load_config(config).upstream(upstream),
        run=fix_surrogates(run) if run else new_run_name("run"),
        timeout=timeout,
        max_body=max_body << 20,
        declared_tools=read_tools_file(tools) if tools else None,
        identify=identify,
        print_turns=not quiet,
    )


def build_rewrite_config(
    config: Path | None, channel: str | None, template: Path | None, turns: int | None, repeats: int | None
) -> "Live | None":
    """Return how the proxy should change the traffic, or None if no flag asks it to."""
    if not (channel or template or turns or repeats):
        return None

    from turntap.channels.caps import EpisodeCaps
    from turntap.channels.wording import Wording
    from turntap.proxy.live_setup import Live
    from turntap.stacks.config import load_config

    return Live(
        channel, Wording.from_config(load_config(config).wording), template, EpisodeCaps(turns, repeats)
    )
