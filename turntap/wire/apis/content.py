# SHIM MODULE
from turntap.wire.apis.request_fields import read_role as read_role  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_content as read_content  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import part_separator as part_separator  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_ollama_images as read_ollama_images  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_reasoning as read_reasoning  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_chat_messages as read_chat_messages  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import as_call_list as as_call_list  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_system_prompt as read_system_prompt  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import read_settings as read_settings  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import role_of as role_of  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.apis.request_fields import system_messages as system_messages  # isort: skip  # fmt: skip  # SHIM
