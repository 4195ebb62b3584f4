"""`bench`: sends a suite's cases to a model, and scores the replies."""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import count

from turntap.api.arguments import File, as_path, config_path, database_path, load_tools, optional_path, warn
from turntap.api.scoring import ScoreResult, public_scores
from turntap.errors import InputError

Names = str | Sequence[str] | None


def bench(
    suite: File | None = None,
    *,
    to: Names = None,
    model: Names = None,
    channel: Names = None,
    name: str | None = None,
    category: Names = None,
    case: Names = None,
    sample: int | None = None,
    seed: int | None = None,
    max_tokens: int | None = None,
    temperature: float | None = None,
    provider: object = None,
    max_steps: int | None = None,
    repeat: int | None = None,
    ask_again: bool | None = None,
    concurrency: int | None = None,
    stream: bool | Names = None,
    timeout: float | None = None,
    template: File | None = None,
    api_key_env: str | None = None,
    ray: str | None = None,
    matrix: File | None = None,
    identify: bool | None = None,
    interval: str | None = None,
    progress: Callable[[int, int], None] | None = None,
    config: File | None = None,
    db: File | None = None,
) -> ScoreResult:
    """Test a model on a suite, and return the scores. After an interruption, the same call resumes.

    Each argument means the same as the flag of `turntap bench`, and `name` is `--as`. None leaves a setting to the
    `matrix` file, or else to the flag's default. `progress(done, total)` is called from another thread.
    """
    flags = {key: value for key, value in locals().items() if value is not None}

    from turntap.analysis.interval_choice import using_interval
    from turntap.analysis.scoring import score_run
    from turntap.index.open_store import open_store
    from turntap.log import configure_log
    from turntap.proxy.loop_thread import run_in_own_loop
    from turntap.replay.gaps import report_gaps
    from turntap.replay.matrix_file import load_settings
    from turntap.replay.tasks.bench_settings import BenchSettings
    from turntap.workflows.bench import prepare_bench

    is_object = not isinstance(provider, str | None)
    for key in ("matrix", "progress", *(["provider"] if is_object else [])):
        flags.pop(key, None)
    if not isinstance(suite, str | None):
        flags["suite"] = str(as_path(suite))
    fallbacks = {"db": database_path(None), "config": config_path(None)}
    settings = load_settings(BenchSettings, optional_path(matrix), flags, fallbacks)
    if settings.dry_run:
        raise InputError(
            f"{matrix} sets dry_run, so there would be no scores. Remove it, or use `turntap bench`."
        )
    if settings.ray and is_object:
        raise InputError("An object cannot be sent to Ray's nodes. Name the provider as FILE.py:OBJECT.")
    if settings.ray and not find_spec("ray"):
        raise InputError("Ray is not installed. Install turntap with its extra `ray`.")
    configure_log(verbose=settings.verbose)
    database = settings.db.absolute()

    async def send() -> str:
        # Opened here, since a connection is bound to its thread.
        with open_store(database, warn, create=True) as store:
            job = setup.new_run(store)
            total, done = job.count_pending().total(), count(1)
            result = await job.run(setup.wording, lambda: progress(next(done), total) if progress else None)
        report_gaps(result, warn, "Make the same call to resume.")
        return job.name

    with using_interval(settings.interval):
        setup = prepare_bench(settings, warn, load_tools(provider) if is_object else None)
        run = run_in_own_loop(send())
        with open_store(database, warn) as store:
            return public_scores(score_run(store, store.select(run), setup.provider))
