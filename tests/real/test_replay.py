import pytest

from tests.real.weather import EXAMPLES, ask_weather
from tests.support import sdks
from tests.support.servers import serving
from turntap.classify.verdict import ANSWERED

pytestmark = pytest.mark.stacks


@pytest.mark.parametrize(("server", "stack"), [("ollama", "ollama"), ("llama_cpp", "llama.cpp")])
def test_a_refused_run_is_answered_through_the_text_channel(server, stack, ollama, db, turns, cli, request):
    with serving(ollama, db, "--run", "refused", identify=True) as proxy:
        for stream in (False, True):
            with pytest.raises(sdks.REFUSALS):
                ask_weather(sdks.chat, proxy.url, stream=stream, examples=EXAMPLES[stream:])

    replay = cli(
        "replay", "refused", "--to", request.getfixturevalue(server), "--channel", "text", "--as", "text"
    )

    assert replay.status == 0, replay.err
    sources, replayed = turns("refused"), turns("text")
    assert [turn["outcome"] for turn in sources] == ["rejection"] * 2
    assert sorted(turn["source_turn"] for turn in replayed) == sorted(turn["id"] for turn in sources)
    for turn in replayed:
        assert turn["outcome"] in ANSWERED
        assert (turn["stack"], turn["channel"], turn["counted"]) == (stack, "text", True)
