from typing import Annotated

import typer

from turntap.cli.formats import FormatOption, print_result
from turntap.cli.options import DEFAULT_DB, Db, Full, opened
from turntap.cli.output import tell
from turntap.text import counted

ProviderOption = Annotated[
    str | None,
    typer.Option(
        "--provider", metavar="MODULE:OBJECT", help="Run calls against these tools. Also FILE.py:OBJECT."
    ),
]


def score(
    run: Annotated[str, typer.Argument(metavar="RUN", help="RUN or RUN:ARM, as `bench` made it.")],
    provider: ProviderOption = None,
    full: Full = False,
    form: FormatOption = "table",
    db: Db = DEFAULT_DB,
) -> None:
    """Say which calls were the right ones, by case and by category.

    Example: turntap score nightly --format jsonl
    """
    from turntap.analysis.scores import score_run
    from turntap.render.scores import print_scores
    from turntap.render.scores_markdown import scores_markdown
    from turntap.suites.loading import load_provider

    tools = load_provider(provider) if provider else None
    with opened(db) as store:
        scores = score_run(store, store.select(run), tools)
    if scores.redacted:
        tell("The run is from a redacted export, so its scores may be wrong. Score the original run.")
    asides = [f"catalog_drift: {drift.tool}: {drift.evidence}." for drift in scores.drift or ()]
    if scores.missing:
        asides.append(
            f"The run has no turn for {counted(len(scores.missing), 'case')}. --format json lists them."
        )
    print_result(
        form,
        table=lambda shown: print_scores(shown, scores, every=full),
        markdown=lambda: scores_markdown(scores, every=full),
        record=scores.record,
        items="cases",
        asides=asides,
    )
