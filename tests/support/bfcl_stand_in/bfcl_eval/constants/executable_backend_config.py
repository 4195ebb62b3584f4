"""Where the stand-in's simulators and their tools are."""

CLASS_FILE_PATH_MAPPING = dict.fromkeys(("TicketAPI", "MathAPI", "WebSearchAPI"), "bfcl_eval.simulators")
MULTI_TURN_FUNC_DOC_FILE_MAPPING = {"TicketAPI": "tickets.json", "MathAPI": "math.json"}
STATELESS_CLASSES = ["MathAPI"]
