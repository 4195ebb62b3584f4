"""What the page's questions cost on a run of 100,000 turns.

Usage: python -m benchmarks.viewer
"""

import asyncio
import tempfile
import time
from pathlib import Path

from benchmarks.classify import small_turns
from turntap.stacks.config import Config
from turntap.store.recorder import Recorder
from turntap.store.store import prepare
from turntap.viewer.answers import Answers
from turntap.viewer.query import Query

TURNS = 100_002


async def measure(answers: Answers) -> None:
    async def ask(name: str, query: str) -> dict:
        return await answers.answer(name, Query(query))

    turn = (await ask("episodes", "run=bench&before=50000"))["episodes"][0]["id"]
    rows = {
        "the list of runs": [("runs", "")],
        "a run's first view": [("episodes", "run=bench")],
        "a turn, with its episode": [(name, f"id={turn}") for name in ("turn", "episode", "conversation")],
        "a filter that finds nothing": [("search", "run=bench&tool=absent")],
        "one stretch of a text search": [("search", "run=bench&q=absent")],
        "a poll": [("version", "")],
    }
    print("| question | CPU time |\n|---|--:|")
    for label, questions in rows.items():
        start = time.process_time()
        for question in questions:
            await ask(*question)
        print(f"| {label} | {(time.process_time() - start) * 1000:,.1f} ms |")
    for label in ("diagnoses and rates", "the same again"):
        start = time.process_time()
        assert (await ask("summary", "run=bench"))["turns"] == TURNS
        print(f"| {label} | {(time.process_time() - start) * 1000:,.1f} ms |")


async def measure_beside_a_summary(answers: Answers) -> None:
    summary, waits = asyncio.create_task(answers.answer("summary", Query("run=bench"))), []
    while not summary.done():
        await asyncio.sleep(0.2)
        start = time.perf_counter()
        await answers.answer("episodes", Query("run=bench"))
        waits.append(time.perf_counter() - start)
    print(
        f"\nWhile diagnosing, the slowest of {len(waits)} first views took {max(waits) * 1000:,.0f} ms by the clock."
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        db = Path(folder) / "turntap.db"
        prepare(db)
        with Recorder(db, print) as recorder:
            for exchange in small_turns(TURNS):
                recorder.whole(exchange)
        for work in (measure, measure_beside_a_summary):
            with Answers(db, Config(), print) as answers:
                asyncio.run(work(answers))


if __name__ == "__main__":
    main()
