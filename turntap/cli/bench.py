from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.cli import sending
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, opened
from turntap.cli.output import console, tell
from turntap.cli.score import ProviderOption
from turntap.errors import InputError
from turntap.text import counted, one_line

if TYPE_CHECKING:
    from turntap.store.store import Store


@contextmanager
def store_for_asking(db: Path, *, dry_run: bool) -> Iterator["Store"]:
    """A dry run reads the database if there is one, and makes none."""
    from tempfile import TemporaryDirectory

    with ExitStack() as stack:
        if dry_run and not db.exists():
            db = Path(stack.enter_context(TemporaryDirectory()), "empty.db")
        yield stack.enter_context(opened(db, create=True))


def bench(
    suite: Annotated[
        str, typer.Argument(metavar="SUITE", help="`starter`, a suite's file, or BFCL's file or data folder.")
    ],
    to: sending.To = None,
    model: sending.Models = None,
    channel: sending.Channels = None,
    name: sending.As = None,
    category: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this category. May be repeated.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", help="Only N cases, drawn evenly from the categories.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The sample's seed. [default: 0]")] = None,
    max_tokens: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10_000_000, help="For each reply.")
    ] = None,
    temperature: Annotated[float, typer.Option(metavar="T", help="Sent with each request.")] = 0.0,
    provider: ProviderOption = None,
    max_steps: Annotated[
        int, typer.Option(metavar="N", min=2, max=1000, help="Replies to one turn of a multi-turn case.")
    ] = 8,
    repeat: sending.Repeat = None,
    concurrency: sending.Concurrency = None,
    stream: sending.Streams = None,
    timeout: sending.Deadline = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    ray: sending.Ray = None,
    matrix: sending.MatrixFile = None,
    dry_run: sending.DryRun = False,
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Ask a model a suite of questions whose right calls are known.

    Example: turntap bench starter --to ollama --model qwen3:8b --channel native --channel text
    """
    from turntap.analysis.scores import score_run
    from turntap.channels import Wording
    from turntap.render.scores import print_summary
    from turntap.replay.bench import Bench, named_arms
    from turntap.replay.question import Asking
    from turntap.replay.toolbox import Toolbox
    from turntap.stacks.config import load_config
    from turntap.suites import choose
    from turntap.suites.files import read_suite
    from turntap.wire.values import encodable

    settings = sending.matrix_from(
        matrix,
        to=to,
        model=model,
        channel=channel,
        sample=sample,
        seed=seed,
        repeat=repeat,
        stream=stream,
        timeout=timeout,
        concurrency=concurrency,
        template=template,
        api_key_env=api_key_env,
        ray=ray,
    )
    if settings.outcome or settings.finding or settings.episode:
        raise InputError(f"{matrix} chooses recorded turns, and a suite has none. Use --category instead.")
    if not 0 <= temperature <= 100:
        raise InputError("--temperature is wrong: give a number from 0 to 100.")
    loaded = load_config(config)
    named_arms(settings, loaded)  # a missing --to or --model is told before a database is made
    wording = Wording.from_config(loaded.wording)
    read = read_suite(suite)
    cases = choose(read.cases, category or (), settings.sample, settings.seed)
    if read.skipped and not category:
        tell(f"Skipping what cannot be scored here: {one_line(', '.join(read.skipped), 400)}.")
    toolbox = Toolbox(provider) if provider else None
    asking = Asking(temperature=temperature, max_tokens=max_tokens, max_steps=max_steps)

    with store_for_asking(db, dry_run=dry_run) as store:
        name = name and encodable(name)
        job = Bench(store, cases, settings, loaded, name, asking=asking, toolbox=toolbox, identify=identify)
        pending = job.pending()
        size = counted(len(cases), "case")
        if pending.total() != len(cases):
            size = f"{counted(pending.total(), 'question')} from {size}"
        tell(f"{'Would ask' if dry_run else 'Asking'} {size}, as {sending.destination(job)}.")
        if dry_run:
            return sending.print_arms(pending, "questions")
        if sending.run_batch(job, pending.total(), wording):
            store.catch_up()
            tools = toolbox.provider if toolbox else None
            print_summary(console(stderr=True), score_run(store, store.select(job.name), tools))
    return sending.tell_shortfalls(job.result)
