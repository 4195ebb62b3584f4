"""Turns the flags of `run` and `serve` into the proxy's settings."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from turntap.proxy.channel_hooks import RewriteConfig
    from turntap.proxy.proxy import ProxySettings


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
) -> "ProxySettings":
    from turntap.proxy.proxy import ProxySettings
    from turntap.proxy.tools_file import read_tools_file
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name
    from turntap.wire.json_values import fix_surrogates

    return ProxySettings(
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
) -> "RewriteConfig | None":
    """Return how the proxy should change the traffic, or None if no flag asks it to."""
    if not (channel or template or turns or repeats):
        return None

    from turntap.channels.caps import EpisodeCaps
    from turntap.channels.wording import Wording
    from turntap.proxy.channel_hooks import RewriteConfig
    from turntap.stacks.config import load_config

    return RewriteConfig(
        channel, Wording.from_config(load_config(config).wording), template, EpisodeCaps(turns, repeats)
    )
