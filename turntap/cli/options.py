"""The arguments and options that several commands share, as types for their parameters."""

from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from typer import Argument, Context, Option

from turntap.analysis.interval_choice import IntervalChoice, using_interval
from turntap.channels.registry import CHANNELS, ChannelName
from turntap.classify.catalogue import FindingCode
from turntap.classify.verdict import Outcome

DEFAULT_DB = Path("turntap.db")
DEFAULT_MAX_BODY_MB = 128
UPSTREAM_HELP = "The server: a URL, a stack's name, or a name from the config."
_FORWARD_HELP = (  # `usage` fills in the names
    "The server to forward to: a URL, a stack's name ({stacks}) for its usual port, "
    "or a name from the config. [default: {default_stack}]"
)
_CHANNEL_HELP = f"How tools reach the model: {', '.join(CHANNELS)}."

StandardFormat = Literal["table", "markdown", "md", "json", "jsonl", "csv"]


def format_option(choices: object, remark: str = "") -> Any:
    """Return a --format option whose help lists the values of the Literal `choices`."""
    return Option("--format", metavar="F", help=f"One of {', '.join(get_args(choices))}. {remark}".rstrip())


def option(metavar: str, help: str, **settings: Any) -> Any:
    """Return an option that takes a value, and whose flag is the name of its parameter."""
    return Option(metavar=metavar, help=help, **settings)


def repeatable(metavar: str, help: str, default: str = "") -> Any:
    """Return an option that may be given more than once, and whose help says so."""
    default_note = f" [default: {default}]" if default else ""
    return option(metavar, f"{help} May be repeated.{default_note}")


def _use_interval(context: Context, method: IntervalChoice | None) -> IntervalChoice | None:
    """Make the method hold until the command ends, so that the command need not pass it on."""
    context.with_resource(using_interval(method))
    return method


# For any command.
Db = Annotated[Path, Option("--db", envvar="TURNTAP_DB", metavar="FILE", help="The database of recordings.")]
ConfigFile = Annotated[
    Path | None,
    option("FILE", "The config file. [default: turntap.toml, if it exists]", envvar="TURNTAP_CONFIG"),
]
Format = Annotated[StandardFormat, format_option(StandardFormat)]
Full = Annotated[bool, Option("--full", help="Show everything, with nothing shortened.")]
Interval = Annotated[
    IntervalChoice | None,
    option(
        "gaffke|bootstrap",
        "The method of the 95% intervals. bootstrap is too narrow with few episodes. [default: gaffke]",
        callback=_use_interval,
    ),
]

# Choosing what was recorded.
Run = Annotated[str, Argument(metavar="RUN", help="A run, or RUN:ARM for one of its arms.")]
Runs = Annotated[
    list[str] | None,
    Argument(metavar="RUN", help="RUN or RUN:ARM. [default: all but the runs of probe, shrink and --verify]"),
]
TurnId = Annotated[str, Argument(metavar="TURN", help="A turn's id, or the start of one.")]
Outcomes = Annotated[
    list[Outcome] | None, repeatable("NAME", f"Only turns with this outcome: {', '.join(Outcome)}.")
]
Findings = Annotated[
    list[FindingCode] | None, repeatable("NAME", f"Only turns with this finding: {', '.join(FindingCode)}.")
]
Since = Annotated[
    str | None,
    option("TIME", "Only turns that began at or after this: a date, an ISO time, or an age such as 2h."),
]
Until = Annotated[str | None, option("TIME", "Only turns that began before this. A date includes its day.")]
Episodes = Annotated[
    list[str] | None,
    repeatable("ID", "Only this episode: its label, or the start of its id."),
]
Last = Annotated[bool, Option("--last", help="Only the newest episode and its side calls.")]

# Listening on a port.
Port = Annotated[int, option("N", "The port to listen on; 0 picks a free one.", min=0, max=65535)]
Host = Annotated[str, option("ADDRESS", "The address to listen on.")]
Token = Annotated[
    str | None, option("SECRET", "A secret that clients must send as their API key.", envvar="TURNTAP_TOKEN")
]
NoToken = Annotated[bool, Option("--no-token", help="Listen beyond loopback without a token.")]
AllowedHosts = Annotated[list[str] | None, repeatable("NAME", "On loopback, accept this Host header too.")]

# Recording.
Upstream = Annotated[str | None, option("U", _FORWARD_HELP)]
RunName = Annotated[
    str | None, Option("--run", metavar="NAME", help="The run to record into. [default: a new name]")
]
ProxyTimeout = Annotated[
    float | None, option("SECONDS", "The deadline of each request. [default: none]", min=0.001, max=1e7)
]
Repair = Annotated[
    bool, Option("--repair", help="Fix broken turns as they pass, and leave healthy ones untouched.")
]
AcceptQuotedCalls = Annotated[
    bool,
    Option(
        "--accept-quoted-calls",
        help="With --repair or --channel, also hand over a call that the model writes amid prose.",
    ),
]
ProxyChannel = Annotated[
    ChannelName | None, option("C", f"{_CHANNEL_HELP} The harness still gets native calls.")
]
ToolsFile = Annotated[
    Path | None, option("FILE", "Definitions of the tools, if the harness has them only in its prompt.")
]
MaxBody = Annotated[int, option("MB", "Answer 413 to a turn larger than this.", min=1, max=900)]
MaxTurns = Annotated[int | None, option("N", "End an episode after N turns.", min=1)]
MaxRepeats = Annotated[
    int | None,
    option("N", "End an episode that goes round a loop more than N times, with the same results.", min=1),
]
MetricsPort = Annotated[
    int | None,
    option("N", "Serve /metrics for Prometheus on this port; 0 picks a free one.", min=0, max=65535),
]
Otlp = Annotated[str | None, option("URL", "Send a span for each turn to this OpenTelemetry collector.")]
OtlpContent = Annotated[
    bool, Option("--otlp-content", help="Put prompts, replies and evidence in the spans.")
]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Do not print a line for each turn.")]

# Recording or sending.
Identify = Annotated[bool, Option(help="Ask the server for its version, template and parser. [default: ask]")]
Template = Annotated[
    Path | None, option("FILE", "The raw channel's chat template: a Jinja file or tokenizer_config.json.")
]

# Sending requests.
Target = Annotated[str | None, option("U", f"{UPSTREAM_HELP} [default: the recorded upstream]")]
Targets = Annotated[list[str] | None, repeatable("U", UPSTREAM_HELP)]
Model = Annotated[str | None, option("M", "The model's name. [default: the recorded model]")]
Models = Annotated[list[str] | None, repeatable("[U=]M", "The model's name, for every server or only for U.")]
Channels = Annotated[list[ChannelName] | None, repeatable("C", _CHANNEL_HELP, "native")]
Streams = Annotated[list[str] | None, repeatable("keep|on|off", "Force streaming on or off.", "keep")]
NewRunName = Annotated[str | None, Option("--as", metavar="NAME", help="The run to write, or to resume.")]
Repeat = Annotated[int | None, option("N", "Send each request N times. [default: 1]")]
Seed = Annotated[int | None, option("N", "The seed of the random choices. [default: 0]")]
Concurrency = Annotated[
    int | None, option("N", "Requests in flight at once; on Ray, for each node. [default: 1]")
]
Timeout = Annotated[float | None, option("SECONDS", "The deadline of each request. [default: 600]")]
ApiKeyEnv = Annotated[str | None, option("NAME", "The environment variable that holds the API key.")]
MatrixFile = Annotated[
    Path | None, option("FILE", "A TOML file of these flags. The command line overrides it.")
]
Ray = Annotated[
    str | None, option("ADDRESS", "Send from the nodes of this Ray cluster: HOST:PORT, or `auto`.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Count the requests, and send none.")]
Provider = Annotated[
    str | None, option("MODULE:OBJECT", "Execute the calls with these tools. Also FILE.py:OBJECT.")
]
