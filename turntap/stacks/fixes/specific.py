"""Fixes for one stack, or for one party's fault. They take the place of the general fix.

Seen on Ollama 0.24, llama.cpp 3c585b3, vLLM 0.35 and SGLang 1.0. In a command, {model} is shell-quoted.
"""

from turntap.classify.verdict import Blame
from turntap.stacks.fixes.case import Step, step

TOOL_TEMPLATE = {
    "llama.cpp": "--jinja --chat-template-file FILE",
    "vllm": "--chat-template FILE",
    "sglang": "--chat-template FILE",
}
_CONTEXT_FLAGS = {"llama.cpp": "--ctx-size", "vllm": "--max-model-len", "sglang": "--context-length"}

_OLLAMA_TEMPLATE = step(
    "Its template has no .Tools, and no request can change that. Use a model that `ollama show` lists with "
    "tools, or add .Tools and .ToolCalls to a copy of this one:",
    "ollama show --modelfile {model} > tools.Modelfile",
    "$EDITOR tools.Modelfile",
    "ollama create {model}-tools -f tools.Modelfile",
)
_OLLAMA_CONTEXT = (
    step(
        "Ollama's context is too short, and /v1 cannot set it: only /api/chat takes options.num_ctx. "
        "Make a copy of the model with a longer one, and use that:",
        r"printf 'FROM %s\nPARAMETER num_ctx {context}\n' {model} > long.Modelfile",
        "ollama create {model}-long -f long.Modelfile",
    ),
    step(
        "Or, for every model that sets no num_ctx of its own, restart Ollama:",
        "OLLAMA_CONTEXT_LENGTH={context} ollama serve",
    ),
)
_OLLAMA_PARSER = step(
    "Ollama reads only the form that the model's template shows under .ToolCalls. Update Ollama, and pull the "
    "model again. If the template is your own, make it show what the model writes:",
    "ollama show --template {model}",
)
_LLAMA_CPP_PARSER = step(
    "llama.cpp derives its parser from the chat template. Restart it with the model's own tool template:",
    TOOL_TEMPLATE["llama.cpp"],
)
_JINJA = step("Restart llama.cpp with:", "--jinja")

BY_STACK: dict[tuple[str, str], tuple[Step, ...]] = {
    ("tools_unsupported", "ollama"): (_OLLAMA_TEMPLATE,),
    ("tools_dropped", "ollama"): (_OLLAMA_TEMPLATE,),
    ("prompt_truncated", "ollama"): _OLLAMA_CONTEXT,
    ("context_overflow", "ollama"): _OLLAMA_CONTEXT,
    ("parser_mismatch", "ollama"): (_OLLAMA_PARSER,),
    ("output_swallowed", "ollama"): (
        step(
            "Ollama drops a call that is broken or names an unknown tool, and any call in a form that the "
            "model's template does not show under .ToolCalls. Compare the template with what the model wrote:",
            "ollama show --template {model}",
        ),
    ),
    ("unknown_model", "ollama"): (
        step("Use a name that `ollama list` shows, or fetch this one:", "ollama pull {model}"),
    ),
    ("tools_unsupported", "llama.cpp"): (step("Update llama.cpp, and start it with:", "--jinja"),),
    ("parser_flag_missing", "llama.cpp"): (_JINJA,),
    ("parser_mismatch", "llama.cpp"): (_LLAMA_CPP_PARSER,),
    ("parser_crash", "llama.cpp"): (_LLAMA_CPP_PARSER,),
    ("unknown_model", "sglang"): (
        step("SGLang reads a colon in a model's name as a LoRA adapter. Use the name that /v1/models lists."),
    ),
}
for _stack, _flags in TOOL_TEMPLATE.items():
    BY_STACK["tools_dropped", _stack] = (
        step("The chat template ignores `tools`. Restart {server} with one that renders them:", _flags),
    )
    BY_STACK["template_error", _stack] = (
        step("Restart {server} with the current template from the model's own repository:", _flags),
    )
for _stack, _flag in _CONTEXT_FLAGS.items():
    BY_STACK["context_overflow", _stack] = BY_STACK["prompt_truncated", _stack] = (
        step(
            "Send less (a lower max_tokens, fewer tools, a shorter history) or, if the model allows so long a "
            "context, restart {server} with:",
            f"{_flag} {{context}}",
        ),
    )

BY_BLAME: dict[tuple[str, Blame], tuple[Step, ...]] = {
    ("cut_by_max_tokens", Blame.STACK): (
        step(
            "The request did not set this limit. Give a higher max_tokens in the harness. If the cut stays, "
            "the context is full: raise the server's context length."
        ),
    ),
    ("prompt_truncated", Blame.HARNESS): (
        step(
            "The request asks for this, by `truncation` or `truncate_prompt_tokens`. Leave that out, and "
            "shorten the history in the harness."
        ),
    ),
    ("hallucinated_tool", Blame.STACK): (
        step(
            "The server parsed a call although the request had no `tools`. Send the tools in that field, "
            "or start the server without its tool parser."
        ),
    ),
}

SGLANG_OLLAMA_ROUTE = step(
    "SGLang's /api/chat ignores `tools`. Switch the harness to the OpenAI API, at /v1/chat/completions."
)
