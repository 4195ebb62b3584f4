# SHIM MODULE
from turntap.wire.apis.request_fields import read_role as read_role  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_content as read_content  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import part_separator as part_separator  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_ollama_images as read_ollama_images  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_reasoning as read_reasoning  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_chat_messages as read_chat_messages  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import as_call_list as as_call_list  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_system_prompt as read_system_prompt  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_settings as read_settings  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import role_of as role_of  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import system_messages as system_messages  # noqa  # isort: skip  # fmt: skip  # SHIM
