"""`record`: runs the proxy of `turntap serve` inside the caller's process."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from turntap.api.arguments import (
    File,
    as_list,
    check_choice,
    check_count,
    check_strings,
    check_timeout,
    config_path,
    database_path,
    optional_path,
    warn,
)
from turntap.api_types import Recording
from turntap.errors import InputError


@contextmanager
def record(
    upstream: str | None = None,
    *,
    run: str | None = None,
    db: File | None = None,
    tools: File | None = None,
    timeout: float | None = None,
    identify: bool = True,
    repair: bool = False,
    accept_quoted_calls: bool = False,
    channel: str | None = None,
    template: File | None = None,
    max_turns: int | None = None,
    max_repeats: int | None = None,
    max_body: int = 128,
    host: str = "127.0.0.1",
    port: int = 0,
    token: str | None = None,
    no_token: bool = False,
    allow_host: str | Sequence[str] = (),
    metrics_port: int | None = None,
    keep: str | None = None,
    otlp: str | None = None,
    otlp_content: bool = False,
    quiet: bool = True,
    config: File | None = None,
) -> Iterator[Recording]:
    """Forward to `upstream` and record, for the length of a `with` block.

    Each argument means the same as the flag of `turntap serve`. By default the port is a free one, and no line is
    printed for a turn.
    """
    from turntap.channels.registry import CHANNELS
    from turntap.http.access import AccessPolicy
    from turntap.http.address import is_loopback
    from turntap.log import configure_log
    from turntap.otlp.recording import sending_spans
    from turntap.otlp.settings import build_otlp_settings
    from turntap.proxy.base_urls import correct_v1
    from turntap.proxy.flag_settings import build_proxy_settings
    from turntap.proxy.proxy import proxy_in_thread
    from turntap.store.recorder import new_id

    check_strings(upstream=upstream, run=run, host=host, token=token, otlp=otlp, keep=keep)
    check_timeout(timeout)
    if accept_quoted_calls and not repair and channel in (None, "native"):
        raise InputError("accept_quoted_calls is for calls that turntap hands over. Add repair=True.")
    check_choice("channel", channel, CHANNELS)
    check_count("max_turns", max_turns, 1)
    check_count("max_repeats", max_repeats, 1)
    check_count("max_body", max_body, 1, 900)
    check_count("port", port, 0, 65535)
    check_count("metrics_port", metrics_port, 0, 65535)
    # On loopback, a token that was set for `serve` must not apply.
    if token is None and not is_loopback(host):
        token = os.environ.get("TURNTAP_TOKEN")
    tracing = build_otlp_settings(otlp, otlp_content)
    configure_log()
    settings = build_proxy_settings(
        {
            "upstream": upstream,
            "run": run,
            "db": database_path(db),
            "tools": optional_path(tools),
            "timeout": timeout,
            "identify": identify,
            "repair": repair,
            "accept_quoted_calls": accept_quoted_calls,
            "channel": channel,
            "template": optional_path(template),
            "max_turns": max_turns,
            "max_repeats": max_repeats,
            "max_body": max_body,
            "port": port,
            "keep": keep,
            "metrics_port": metrics_port,
            "quiet": quiet,
            "config": config_path(config),
        }
    )
    settings.access_policy = AccessPolicy(host, token, no_token, tuple(as_list("allow_host", allow_host)))
    settings.command_id = new_id()
    settings.correct_path = partial(correct_v1, upstream_prefix=settings.upstream.prefix)
    with sending_spans(tracing, settings, warn), proxy_in_thread(settings, warn) as url:
        yield Recording(
            url=url,
            openai_url=f"{url}/v1",
            run=settings.run,
            db=settings.database,
            metrics_url=settings.metrics.url if settings.metrics else None,
        )
