"""Prose is a missing call only where something shows that a tool was wanted."""

import pytest

from turntap.classify.tool_need import may_need_tool
from turntap.wire.types import Message, Request, Tool

WEATHER = [Tool(name="get_weather", description="Get the forecast for a city")]
CODING = [
    Tool(name=name, description="Use this when the user says hello, or asks about a tuple.")
    for name in ("Bash", "Read", "Write", "Edit", "Glob", "Grep", "WebFetch")
]
NOTES = "<system-reminder>Read CLAUDE.md. Run the tests.</system-reminder>\n"


@pytest.mark.parametrize(
    ("tools", "asked", "reply", "needed"),
    [
        (WEATHER, "What is the weather in Paris?", "Sunny.", True),
        (WEATHER, "Forecasts for Oslo?", "Snow.", True),
        (WEATHER, "Will it rain in Oslo?", "I don't have access to live data.", True),
        (WEATHER, "Will it rain in Oslo?", "Let me check that for you.", True),
        (CODING, "Fix the failing test.", "Here is how you could do it.", True),
        (CODING, NOTES + "Can you rename this?", "Sure.", True),
        (CODING, "Why does calc.py crash?", "Perhaps a typo.", True),
        (WEATHER, "Hi there, who are you?", "An assistant. I can check the weather.", False),
        (WEATHER, "Tell me a joke.", "No.", False),
        (CODING, NOTES + "hello", "What would you like me to work on?", False),
        (CODING, "What is the difference between a list and a tuple?", "A tuple cannot change.", False),
        (CODING, "List the files.", "a.py", True),
        (CODING, "How do I read my config?", "With cat.", True),
        (CODING, "What is a tuple? Add one to calc.py.", "A sequence.", True),
        (CODING, "What is Node.js?", "A runtime.", False),
        (CODING, "How do I read a file in bash?", "With cat.", False),
        (CODING, "What is a package.json for?", "It lists dependencies.", False),
        (CODING, "List three primary colours.", "Red, blue and yellow.", False),
        (CODING, "Show me an example of a decorator.", "@cache", False),
        (CODING, "Hi! What can you do?", "Give me a task and I'll look into it.", False),
        (CODING, "Thanks!", "Let me know if you need more.", False),
    ],
)
def test_a_task_needs_a_tool_and_a_greeting_does_not(tools, asked, reply, needed):
    assert (
        may_need_tool(Request(api="chat", body={}, messages=[Message("user", asked)], tools=tools), reply)
        is needed
    )
