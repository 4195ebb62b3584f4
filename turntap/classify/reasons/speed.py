"""The reasons why a server spends too long on the prompt."""

from turntap.classify.catalogue import Blame, CatalogueCode, CatalogueEntry


# fmt: off
class SpeedReason(CatalogueCode):
    """The first two are under `cache_broken`, and the last is under a timeout."""

    PROMPT_PREFIX_CHANGES = CatalogueEntry(
        "prompt_prefix_changes", Blame.HARNESS, "The start of the prompt keeps changing, which breaks the cache",
        "Keep that part of the request the same from turn to turn. Put what must change, such as a time or a "
        "counter, at the end of the last message. If the harness trims old messages, have it trim seldom and much.")
    TOOLS_REORDERED = CatalogueEntry(
        "tools_reordered", Blame.HARNESS, "The tools keep changing order, which breaks the cache",
        "Make the harness sort its tools by name before each request.")
    SLOW_PREFILL = CatalogueEntry(
        "slow_prefill", Blame.UNKNOWN, "The server takes longer to read the prompt than the client waits",
        "Or shorten the prefill: offer fewer tools and MCP servers, trim the system prompt and the history, check "
        "that the whole model is on the GPU, or use a smaller one.")
# fmt: on
