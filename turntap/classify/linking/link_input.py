from turntap.classify.linking.linker import LinkInput as LinkInput  # isort: skip  # fmt: skip  # SHIM
from turntap.classify.linking.linker import extract_link_input as extract_link_input  # isort: skip  # fmt: skip  # SHIM
