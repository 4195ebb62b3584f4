"""The stand-in's prompts."""

OUTPUT_FORMAT_MAPPING = {"python": "[f(x=1)]"}
PARAM_TYPE_MAPPING = {"python": ""}
PROMPT_STYLE_TEMPLATES = {
    "classic": {
        "persona": "Be useful.",
        "tool_call_no_tag": "Write {output_format}{param_types}.",
        "available_tools": "Tools, as {format}: {functions}",
    }
}
PROMPT_TEMPLATE_MAPPING = {"plaintext": "{persona} {tool_call_format} {available_tools}"}
DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC = "Try with these."
DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_PROMPTING = "{functions} Try with these."
