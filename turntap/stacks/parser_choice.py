from turntap.stacks.fixes import parser_choice as parser_choice  # isort: skip  # fmt: skip  # SHIM
