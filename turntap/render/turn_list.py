"""Lists turns in the terminal and in Markdown, a line at a time, so that any number fits in memory."""

import sys
from collections.abc import Iterable, Iterator

from rich.console import Console

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import SHORT_ID, describe_turn, format_turn_line
from turntap.render import markdown
from turntap.text import duration, one_line

NO_TURNS = "The recording is empty: it has no turns. Record some with `turntap run` or `turntap serve`."
_HEADINGS = f"{'episode':<12}{'turn':<12}{'outcome':<18}latency  model, calls and faults"


def print_turns(console: Console, turns: Iterable[ClassifiedTurn]) -> None:
    colour = console.is_terminal and not console.no_color

    def styled(text: str, style: str) -> str:
        """Style text without rich's slow printing: interleaved runs may need a title at every line."""
        return console.get_style(style).render(text) if colour else text

    last_title = None
    for turn in turns:
        # A replay's arms follow one another, whereas a harness may switch models at every turn.
        title = turn.run if turn.source_turn is None else f"{turn.run}:{turn.arm}"
        if title != last_title:
            gap = "" if last_title is None else "\n"
            print(f"{gap}run {styled(one_line(title), 'blue')}\n{styled(_HEADINGS, 'bold')}")
            last_title = title
        sys.stdout.write(f"{turn.episode[:SHORT_ID]}  {format_turn_line(turn, colour=colour)}\n")


def turns_markdown(turns: Iterable[ClassifiedTurn]) -> Iterator[str]:
    rows = (
        [
            f"{turn.run}:{turn.arm}",
            turn.episode[:SHORT_ID],
            turn.id[:SHORT_ID],
            turn.outcome,
            duration(turn.latency),
            describe_turn(turn),
        ]
        for turn in turns
    )
    return markdown.table_lines(("arm", "episode", "turn", "outcome", "latency>", "calls and faults"), rows)
