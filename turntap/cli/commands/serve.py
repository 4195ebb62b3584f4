"""`turntap serve`: runs the recording proxy until it is stopped."""

from typing import Annotated

from typer import Context

from turntap.cli import options
from turntap.cli.event_loop import run_loop
from turntap.cli.output import print_message


def serve(
    context: Context,
    upstream: options.Upstream = None,
    host: options.Host = "127.0.0.1",
    port: options.Port = 7878,
    run: options.RunName = None,
    timeout: options.ProxyTimeout = None,
    repair: options.Repair = False,
    accept_quoted_calls: options.AcceptQuotedCalls = False,
    channel: options.ProxyChannel = None,
    template: options.Template = None,
    max_turns: options.MaxTurns = None,
    max_repeats: options.MaxRepeats = None,
    tools: options.ToolsFile = None,
    max_body: options.MaxBody = options.DEFAULT_MAX_BODY_MB,
    token: options.Token = None,
    no_token: options.NoToken = False,
    allow_host: options.AllowedHosts = None,
    metrics_port: options.MetricsPort = None,
    keep: Annotated[
        str | None,
        options.option(
            "AGE|SIZE", "Delete the oldest episodes beyond an age (30d) or a size (2GB). [default: keep all]"
        ),
    ] = None,
    otlp: options.Otlp = None,
    otlp_content: options.OtlpContent = False,
    identify: options.Identify = True,
    quiet: options.Quiet = False,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Run a proxy that forwards requests and records them, until Ctrl-C.

    Example: turntap serve --upstream ollama --run baseline
    """
    from turntap.http.access import AccessPolicy
    from turntap.otlp.recording import sending_spans
    from turntap.otlp.settings import build_otlp_settings
    from turntap.proxy.flag_settings import build_proxy_settings
    from turntap.proxy.proxy import catch_stop_signals, open_proxy
    from turntap.store.keep_scope import describe_keep

    tracing = build_otlp_settings(otlp, otlp_content)
    settings = build_proxy_settings(context.params)
    settings.access_policy = AccessPolicy(host, token, no_token, tuple(allow_host or ()))
    settings.keep_empty_run = run is not None
    keep_notice = describe_keep(db, settings.run, settings.keep.limit) if settings.keep else []

    async def until_stopped() -> None:
        stop = catch_stop_signals()
        async with open_proxy(settings, print_message) as url:
            recording = f"Recording run {settings.run} in {db}."
            print_message(f"Listening at {url} and forwarding to {settings.upstream.url}. {recording}")
            urls = f"{url}/v1 (OpenAI clients) or {url} (Anthropic and Ollama clients)"
            print_message(f"Point your harness at {urls}.")
            if settings.metrics:
                print_message(f"Prometheus can scrape {settings.metrics.url}")
            if tracing:
                print_message(tracing.describe())
            for line in keep_notice:
                print_message(line)
            await stop.wait()

    with sending_spans(tracing, settings, print_message):
        run_loop(until_stopped())
