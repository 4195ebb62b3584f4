"""Prints the demo's narration. Every number in it is read from the runs."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from shlex import quote

from rich.console import Console

from turntap.analysis.report.group import ReportGroup
from turntap.analysis.statistics import percent
from turntap.classify.catalogue import FindingCode
from turntap.classify.live_repairs import REPAIR_CHANNEL
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import Outcome
from turntap.render.diagnosis import print_diagnoses
from turntap.render.report import print_report_summary
from turntap.render.run_summary import describe_repairs
from turntap.render.terminal import print_prose
from turntap.render.verification import print_verification
from turntap.text import counted, printable
from turntap.workflows.demo.scenario import DemoStep


def print_opening(console: Console, stacks: Iterable[StackInfo]) -> None:
    servers = " and ".join(f"{stack.name} {stack.version}" for stack in stacks)
    source = f"The two upstreams here are a recording of real {servers}, both serving SmolLM2-1.7B."
    print_prose(console, f"{source} The proxy, the classifier and the replays run live.")


def print_step(console: Console, number: int, step: DemoStep) -> None:
    console.print(f"\n{number}. {step.title}", style="bold")
    console.print(f"$ {step.command}\n", style="dim")
    if step.report:
        print_report_summary(console, step.report)
        console.print()
        print_prose(console, " ".join(line for group in step.report.groups for line in _explain_group(group)))
    if step.summary and step.summary.live_repairs:
        print_prose(console, describe_repairs(step.summary.live_repairs), "bold")
    if step.diagnoses:
        print_diagnoses(console, step.diagnoses)
    if step.verification:
        console.print()
        print_verification(console, step.verification)


def print_closing(console: Console, db: Path | None) -> None:
    console.print()
    if db is None:
        console.print("Nothing was kept. To look through these runs: turntap demo --db demo.db", style="dim")
    else:
        kept = "The runs are kept. Their timings are the playback's, not a real server's."
        resend = "To send them again, name a server and its model with --to and --model."
        print_prose(console, f"{kept} {resend}", "dim")
        console.print(printable(f"Try: turntap turns --db {quote(str(db))}"), style="dim", soft_wrap=True)


def _explain_group(group: ReportGroup) -> Iterator[str]:
    refused, dropped = group.outcomes[Outcome.REJECTION], group.findings.get(FindingCode.TOOLS_DROPPED)
    if refused:
        yield f"The server refused {refused} of {counted(group.turns, 'request')}."
    if dropped:
        yield f"The server answered 200, but left the tools out of {counted(dropped, 'prompt')} (tools_dropped)."
    if group.fidelity is None and group.naive:
        naive = percent(group.naive.episode_mean)
        yield f"A naive score says {naive}. The model never saw the tools, so turntap says: not measured."
    elif group.fidelity and group.call_validity:
        way = "With --repair" if group.channel == REPAIR_CHANNEL else f"On the {group.channel} channel"
        yield (
            f"{way} the model called an offered tool in {group.fidelity.successes} of "
            f"{counted(group.fidelity.turns, 'turn')}, and {group.call_validity.successes} of those calls were valid."
        )
