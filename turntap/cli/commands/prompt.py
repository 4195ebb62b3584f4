"""`turntap prompt`: shows the prompt that a server makes of a turn's request, and what it lost."""

from typing import Annotated, Literal

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.output import make_console
from turntap.text import json_text

PromptFormat = Literal["table", "json"]


def prompt(
    turn: options.TurnId,
    to: options.Target = None,
    model: options.Model = None,
    full: options.Full = False,
    timeout: options.Timeout = None,
    api_key_env: options.ApiKeyEnv = None,
    format_: Annotated[PromptFormat, options.format_option(PromptFormat)] = "table",
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Show the prompt that the model got, what was lost on the way, and what fills the context.

    The server renders the turn's request. It generates nothing, but it may load the model.

    Example: turntap prompt 3f2a9c
    """
    from turntap.cli import sending
    from turntap.render.prompt import print_prompt, prompt_record
    from turntap.stacks.config import load_config
    from turntap.workflows.prompt import load_sent_request, review_turn

    with open_database(db) as store:
        found = store.turn(turn)
        request = load_sent_request(store, found.id)
    settings = sending.load_matrix(
        to=to or found.upstream,
        model=model or (None if to else found.model or None),
        timeout=timeout,
        api_key_env=api_key_env,
    )
    [arm] = settings.arms(load_config(config))
    model = arm.model or found.model
    asking = review_turn(found, request, arm.upstream, model, settings.timeout)
    review = run_interruptibly(asking, "Nothing was generated.")
    if format_ == "json":
        print(json_text(prompt_record(found, review, arm.upstream.name, model), indent=True))
    else:
        print_prompt(make_console(), found, review, arm.upstream.name, model, full=full)
