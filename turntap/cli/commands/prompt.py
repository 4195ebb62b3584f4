"""`turntap prompt`: shows the prompt that a server makes of a turn's request, and what it lost."""

import time
from typing import Annotated, Literal

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.output import make_console, print_message
from turntap.errors import InputError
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

    The server renders the turn's request. It generates nothing, but it may load the model. The answer is stored, and
    settles the turn's verdict.

    Example: turntap prompt 3f2a9c
    """
    from turntap.cli import sending
    from turntap.render.prompt import print_prompt, prompt_record
    from turntap.stacks.config import load_config
    from turntap.stacks.prompt import CannotRenderError
    from turntap.workflows.prompt import AskedPrompt, ask_for_prompt, count_parts, load_stored_prompt

    async def ask() -> AskedPrompt:
        settings = sending.load_matrix(
            to=to or found.upstream,
            model=model or (None if to else found.model or None),
            timeout=timeout,
            api_key_env=api_key_env,
        )
        [arm] = settings.arms(load_config(config))
        asked = await ask_for_prompt(store, found, arm.upstream, arm.model or found.model, settings.timeout)
        return asked._replace(review=await count_parts(asked.review, arm.upstream, asked.answer.model))

    with open_database(db) as store:
        found, is_stored = store.turn(turn), False
        try:
            review, answer = run_interruptibly(ask(), "Nothing was generated.")
        except (CannotRenderError, InputError) as error:  # the second: its name is not in this config
            stored = None if to or model else load_stored_prompt(store, found)
            if stored is None:
                raise
            (review, answer), is_stored = stored, True
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(answer.asked))
            print_message(f"{error} Showing the prompt that was stored on {when}.")
        found = store.turn(found.id)
    if format_ == "json":
        print(json_text(prompt_record(found, review, answer, is_stored=is_stored), indent=True))
    else:
        print_prompt(make_console(), found, review, answer, full=full)
