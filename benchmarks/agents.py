"""Which real coding agents fix a failing test under each failure of a scripted stack, without and with --repair.

Prints a Markdown table. Each cell is two sessions with one failure, on the server of tests/agents.
"""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.agents import install
from tests.agents.faults import TOOL_USERS, Fault, Scenario
from tests.agents.isolated import check_namespaces
from tests.agents.session import play

TITLES = {
    "opencode": "opencode",
    "claude": "Claude Code",
    "codex": "Codex",
    "qwen": "Qwen Code",
    "cline": "Cline",
}
NOT_MET = "–"


def measure(agent: str, fault: Fault | None, commands: Path) -> str:
    """Return a cell: whether the agent did the task without --repair, and with it."""
    if fault in (Fault.SLOW_CALL, Fault.NAMESPACES_DROPPED) and agent not in fault.value.agents:
        return NOT_MET  # these need Codex's settings. For the others, a session shows whether they apply.
    scenario, results = Scenario((fault,) if fault else ()), []
    for flags in ((), ("--repair",)):
        with tempfile.TemporaryDirectory() as folder:
            session = play(agent, scenario, flags, commands, Path(folder))
        if session.ran.timed_out:  # a busy machine does that too, so it is no result
            results.append("timed out")
            continue
        if session.succeeded and fault and not session.faults_met:
            results.append(NOT_MET)
            break
        results.append("yes" if session.succeeded and not session.lost_texts else "**no**")
    cell = " / ".join(results)
    print(f"{agent}, {fault.name.lower() if fault else 'healthy'}: {cell}", file=sys.stderr)
    return cell


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agent", action="append", choices=TOOL_USERS, help="only this one; repeatable")
    names = [fault.name.lower() for fault in Fault]
    parser.add_argument("--failure", action="append", choices=names, help="only this one; repeatable")
    options = parser.parse_args()
    agents = options.agent or TOOL_USERS
    faults = [Fault[name.upper()] for name in options.failure] if options.failure else [None, *Fault]
    check_namespaces()
    commands = install()
    with ThreadPoolExecutor(min((os.cpu_count() or 1) + 1, 8)) as pool:
        rows = {fault: [pool.submit(measure, agent, fault, commands) for agent in agents] for fault in faults}
        try:
            cells = {fault: [job.result() for job in row] for fault, row in rows.items()}
        finally:
            pool.shutdown(cancel_futures=True)
    print(f"| failure | {' | '.join(TITLES[agent] for agent in agents)} |\n|{'---|' * (len(agents) + 1)}")
    for fault, row in cells.items():
        print(f"| {fault.value.title if fault else 'none'} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
