"""The reasons for which a harness's stop sequence spoils a reply."""

from turntap.classify.catalogue import Blame, CatalogueCode, CatalogueEntry


# fmt: off
class StopReason(CatalogueCode):
    """`classify.turn.stop_in_reasoning` detects these."""

    STOP_SEQUENCE_IN_REASONING = CatalogueEntry(
        "stop_sequence_in_reasoning", Blame.HARNESS, "A stop sequence ends the reply while the model is thinking",
        "Servers look for stop sequences in the reasoning too. Send no `stop` (`stop_sequences` on the Messages "
        "API) to a model that thinks, and cut the answer in the harness. Or switch the model's thinking off.")
# fmt: on
