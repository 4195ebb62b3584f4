from turntap.cli import recording, sending
from turntap.cli.loop import run_loop
from turntap.cli.options import DEFAULT_DB, AllowedHosts, ConfigFile, Db, Host, Identify, NoToken, Port, Token
from turntap.cli.output import tell


def serve(
    upstream: recording.UpstreamOption = None,
    host: Host = "127.0.0.1",
    port: Port = 7878,
    run: recording.RunName = None,
    timeout: recording.Timeout = None,
    channel: recording.LiveChannel = None,
    template: sending.Template = None,
    max_turns: recording.MaxTurns = None,
    max_repeats: recording.MaxRepeats = None,
    tools: recording.ToolsFile = None,
    max_body: recording.MaxBody = recording.MAX_BODY_MB,
    token: Token = None,
    no_token: NoToken = False,
    allow_host: AllowedHosts = None,
    identify: Identify = True,
    quiet: recording.Quiet = False,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Forward and record, until Ctrl-C.

    Example: turntap serve --upstream ollama --run baseline
    """

    from turntap.http.access import Guard
    from turntap.proxy.proxy import proxying, stop_signal

    settings = recording.settings_from(db, config, upstream, run, timeout, tools, max_body, identify, quiet)
    settings.live = recording.live_from(config, channel, template, max_turns, max_repeats)
    settings.guard = Guard(host, token, no_token, tuple(allow_host or ()))
    settings.port, settings.keep_empty_run = port, run is not None

    async def until_stopped() -> None:
        stop = stop_signal()
        async with proxying(settings, tell) as url:
            tell(
                f"Listening at {url} and forwarding to {settings.upstream.url}. Recording run {settings.run} in {db}."
            )
            tell(f"Point your harness at {url}/v1 (OpenAI clients) or {url} (Anthropic and Ollama clients).")
            await stop.wait()

    run_loop(until_stopped())
