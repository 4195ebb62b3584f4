"""Editors that change the text or the calls of a server's own reply, and keep all the rest of it.

`base` says what an editor does, and `held` what it works on. Each other module knows the events of one API.
"""

from collections.abc import Mapping

from turntap.wire.apis.editors.base import ApiEditor
from turntap.wire.apis.editors.chat import ChatEditor
from turntap.wire.apis.editors.messages import MessagesEditor
from turntap.wire.apis.editors.ollama import OllamaEditor
from turntap.wire.apis.editors.responses import ResponsesEditor
from turntap.wire.types import Api

EDITORS: Mapping[Api, type[ApiEditor]] = {
    Api.CHAT: ChatEditor,
    Api.MESSAGES: MessagesEditor,
    Api.RESPONSES: ResponsesEditor,
    Api.OLLAMA_CHAT: OllamaEditor,
}
