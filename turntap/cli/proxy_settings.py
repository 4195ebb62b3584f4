"""Turns the flags of `run` and `serve` into the proxy's settings."""

from collections.abc import Mapping
from typing import Any

from turntap.proxy.proxy import ProxySettings
from turntap.proxy.tools_file import read_tools_file
from turntap.stacks.config import load_config
from turntap.store.recorder import new_run_name
from turntap.wire.json_values import fix_surrogates


def build_proxy_settings(flags: Mapping[str, Any]) -> ProxySettings:
    """Return the settings for a command's parameters, which `flags` holds by name."""
    config = load_config(flags["config"])
    settings = ProxySettings(
        database=flags["db"],
        upstream=config.upstream(flags["upstream"]),
        run=fix_surrogates(flags["run"] or new_run_name("run")),
        port=flags["port"],
        timeout=flags["timeout"],
        max_body=flags["max_body"] << 20,
        declared_tools=read_tools_file(flags["tools"]) if flags["tools"] else None,
        identify=flags["identify"],
        print_turns=not flags["quiet"],
    )
    if flags["channel"] or flags["template"] or flags["max_turns"] or flags["max_repeats"]:
        from turntap.channels.caps import EpisodeCaps
        from turntap.channels.wording import Wording
        from turntap.proxy.channel_hooks import RewriteConfig

        wording = Wording.from_config(config.wording)
        caps = EpisodeCaps(flags["max_turns"], flags["max_repeats"])
        settings.rewrite_config = RewriteConfig(flags["channel"], wording, flags["template"], caps)
    return settings
