# SHIM MODULE
from typing import Any  # isort: skip  # fmt: skip  # SHIM
from turntap.stacks.send import send_exchange as send_exchange  # isort: skip  # fmt: skip  # SHIM
import turntap.stacks.metadata_client as _new  # isort: skip  # fmt: skip  # SHIM


class MetadataClient(_new.MetadataClient):  # fmt: skip  # SHIM
    def __init__(self, client: Any, credentials: Any) -> None:  # SHIM
        super().__init__(client.upstream, credentials)  # SHIM
