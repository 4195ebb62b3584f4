from copy import deepcopy

import pytest

from turntap.errors import InputError
from turntap.wire.ignored_fields import IgnoredFields

BODY = {"seed": 1, "options": {"seed": 2}, "messages": [{"content": "a", "seed": 3}, {"content": "b"}]}


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        (["seed"], {"messages": BODY["messages"]}),
        (["options.seed"], {"seed": 1, "messages": BODY["messages"]}),
        (["messages[1].content"], BODY | {"messages": [{"content": "a", "seed": 3}, {}]}),
        (["messages[*].content"], BODY | {"messages": [{"seed": 3}, {}]}),
        (["messages[0]", "messages[1].content"], BODY | {"messages": [None, {}]}),
        (["absent", "seed.x", "messages[7]", "options[0]"], BODY),
    ],
)
def test_only_the_named_fields_go(paths, expected):
    body = deepcopy(BODY)
    assert IgnoredFields(paths).remove_from(body) == expected
    assert body == BODY


@pytest.mark.parametrize("path", ["", "seed,user", "a..b", "a[", "a[-1]", "[0]", "a." * 50 + "a"])
def test_a_path_that_cannot_be_read_is_refused(path):
    with pytest.raises(InputError, match="one field at a time"):
        IgnoredFields([path])
