"""Finding a request's model without parsing all of it."""

import pytest

from turntap.wire.apis import peek_model
from turntap.wire.types import Api


@pytest.mark.parametrize(
    ("body", "model"),
    [
        (rb'{"model":"m","metadata":{"model":"other"}}', "m"),
        (rb'{"metadata":{"model":"other"},"model":"m"}', "m"),
        (rb'{"messages":[{"role":"user","content":"{\"model\":\"other\"}"}], "model" : "m"}', "m"),
        (rb'{"tools":[{"name":"t","parameters":{"properties":{"model":{}}}}],"model":"m"}', "m"),
        (rb'{"model":"org\/caf\u00e9"}', "org/café"),
        (b"not JSON", ""),
    ],
)
def test_the_top_level_model_is_found(body, model):
    assert peek_model(Api.CHAT, body) == model
