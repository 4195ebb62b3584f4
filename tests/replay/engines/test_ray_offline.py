"""The parts of the Ray engine that need no Ray. The folder ray/ tests the rest."""

import pytest

from tests.support.episodes import episode
from turntap.errors import InputError
from turntap.replay.engines import Job, group_by_episode
from turntap.replay.engines.ray.node import UPSTREAMS_VARIABLE, local_upstream, pack, unpack
from turntap.stacks.config import Config


@pytest.mark.parametrize(
    ("to", "url"),
    [
        ("vllm", "http://127.0.0.1:8001"),
        ("http://127.0.0.1:9000", "http://127.0.0.1:9001"),
        ("sglang", "http://127.0.0.1:30000"),
    ],
)
def test_a_node_moves_the_upstreams_that_it_names_and_renames_none(monkeypatch, to, url):
    monkeypatch.setenv(
        UPSTREAMS_VARIABLE, "vllm=127.0.0.1:8001  127.0.0.1:9000/v1=http://127.0.0.1:9001/v1?tier=1"
    )
    moved = local_upstream(Config().upstream(to))
    assert (moved.name, moved.url) == (to, url)


@pytest.mark.parametrize("entry", ["http://me:secret@127.0.0.1:8001", "vllm=ftp://me:secret@127.0.0.1"])
def test_a_wrong_entry_is_refused_without_quoting_its_password(monkeypatch, entry):
    monkeypatch.setenv(UPSTREAMS_VARIABLE, entry)
    with pytest.raises(InputError, match="Write it like") as raised:
        local_upstream(Config().upstream("vllm"))
    assert "secret" not in str(raised.value)


def test_an_episode_is_yielded_as_soon_as_its_last_job_is_seen():
    drawn = []

    def jobs():
        drawn.clear()
        for number, name in enumerate("abbacc"):
            drawn.append(name)
            yield Job("arm", name, number)

    groups = [([job.load for job in each], len(drawn)) for each in group_by_episode(jobs)]
    assert groups == [([1, 2], 3), ([0, 3], 4), ([4, 5], 6)]


def test_a_packed_episode_is_smaller_than_its_last_request():
    exchanges = list(episode("r", 100))
    packed = pack(exchanges)
    assert len(packed) < len(exchanges[-1].request_body)
    assert unpack(packed) == exchanges
