"""An image that a model cannot see, in a user's message or in a tool's result."""

import pytest

from tests.support.refusals import (
    CHAT,
    MESSAGES,
    OLLAMA,
    PNG,
    RESPONSES,
    after_call,
    body,
    refused,
    with_roles,
)
from tests.support.replies import user

URL = f"data:image/png;base64,{PNG}"
PARTS = [{"type": "text", "text": "Look."}, {"type": "image_url", "image_url": {"url": URL}}]
BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}}
REQUESTS = [
    (CHAT, body(CHAT, [user(PARTS)]), "messages[0].content[1]"),
    (CHAT, after_call(CHAT, "{}", PARTS), "messages[2].content[1]"),
    (MESSAGES, after_call(MESSAGES, {}, [BLOCK]), "messages[2].content[0].content[0]"),
    (
        RESPONSES,
        after_call(RESPONSES, "{}", [{"type": "input_image", "image_url": URL}]),
        "input[2].output[0]",
    ),
    (OLLAMA, body(OLLAMA, [user("Look.") | {"images": [PNG]}]), "messages[0].images[0]"),
    ("/api/generate", {"model": "m", "prompt": "Look.", "images": [PNG]}, "images[0]"),
]


@pytest.mark.parametrize(("path", "request_body", "where"), REQUESTS)
@pytest.mark.parametrize(
    ("status", "message"),
    [
        (
            500,
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
        (500, "failed to process inputs: this model is missing data required for image input"),
        (400, "Qwen3-8B is not a multimodal model"),
        (400, "At most 0 image(s) may be provided in one prompt."),
        (400, "unknown variant `image_url`, expected `text`"),
        (400, "Only text chunks are supported in user message content."),
        (404, "No endpoints found that support image input"),
    ],
)
def test_the_image_is_found(path, request_body, where, status, message):
    verdict = refused(path, request_body, message, status)
    assert (verdict.reason, verdict.where) == ("image_in_history", where)
    assert refused(CHAT, with_roles(CHAT, "uc"), message, status).reason is None


@pytest.mark.parametrize(
    "message",
    [
        "invalid image input",
        "image URLs are not currently supported, please use base64 encoded data instead",
        "this model only supports one image while more than one image requested",
        "llava-vision:7b does not support thinking",
    ],
)
def test_a_model_that_sees_images_may_refuse_for_other_reasons(message):
    assert refused(CHAT, body(CHAT, [user(PARTS)], model="llava-vision:7b"), message).reason is None
