"""Turns the flags of `run` and `serve`, or the arguments of `record()`, into the proxy's settings."""

from collections.abc import Mapping
from typing import Any

from turntap.channels.registry import NativeChannel, RepairChannel
from turntap.errors import InputError
from turntap.proxy.proxy import ProxySettings
from turntap.proxy.tools_file import read_tools_file
from turntap.stacks.config import load_config
from turntap.store.keep_limit import KeepSettings, parse_keep_limit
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
    if (keep := flags.get("keep")) is not None:
        settings.keep = KeepSettings(parse_keep_limit(keep), settings.run)
    if (metrics_port := flags.get("metrics_port")) is not None:
        from turntap.metrics.server import MetricsServer

        settings.metrics = MetricsServer(metrics_port)
        settings.subscriptions.append(settings.metrics.subscription)
    channel, accept_quoted = _choose_channel(flags), flags["accept_quoted_calls"]
    if channel or flags["template"] or flags["max_turns"] or flags["max_repeats"]:
        from turntap.channels.caps import EpisodeCaps
        from turntap.channels.wording import Wording
        from turntap.proxy.channel_hooks import RewriteConfig

        wording = Wording.from_config(config.wording)
        caps = EpisodeCaps(flags["max_turns"], flags["max_repeats"])
        settings.rewrite_config = RewriteConfig(channel, wording, flags["template"], caps, accept_quoted)
    return settings


def _choose_channel(flags: Mapping[str, Any]) -> str | None:
    channel: str | None = flags["channel"]
    if flags["repair"]:
        if channel not in (None, RepairChannel.name):
            raise InputError(
                f"--repair chooses how tools reach the model, and so does --channel {channel}. Leave one out."
            )
        channel = RepairChannel.name
    if flags["accept_quoted_calls"] and channel in (None, NativeChannel.name):
        raise InputError("--accept-quoted-calls is for calls that turntap hands over. Add --repair.")
    return channel
