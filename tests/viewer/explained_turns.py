"""Requests that lose a part of their prompt, or break the prompt cache."""

from tests.support.replies import answering, asking, exchange, user

_CITY = {"city": {"type": "string", "pattern": "^[A-Z]{3}$"}}
_BOOK = {
    "name": "book",
    "description": "Books a room.",
    "parameters": {"type": "object", "properties": _CITY},
}
BOOKING_CHAT = asking(
    user("I am going to <i class=injected>Rome in May, and want a quiet room. " * 12),
    {"role": "assistant", "content": "Noted, with thanks."},
    user("Please do <i class=injected>that now."),
    tools=[{"type": "function", "function": _BOOK}],
)
_RULES = " ".join(f"Shelf {number} holds {number + 3} boxes." for number in range(200))


def clock_turns(*times):
    """Yield the turns of one episode, whose system prompt begins with each of these times."""
    history = []
    for step, time in enumerate(times):
        history.append(user(f"Say shelf {step}."))
        system = {"role": "system", "content": f"It is {time}. <i class=injected>{_RULES}"}
        reply = answering(f"Shelf {step} is full.", tokens=(1500 + 20 * step, 5))
        reply["usage"]["prompt_tokens_details"] = {
            "cached_tokens": 5 if time != times[0] else 1500 * bool(step)
        }
        yield exchange(asking(system, *history, tools=()), reply, episode_label="shelves")
        history.append({"role": "assistant", "content": f"Shelf {step} is full."})
