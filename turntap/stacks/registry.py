"""The list of all stacks. Help texts import it, so no stack's module may import a heavy library."""

from turntap.classify.stack_rules import StackRules
from turntap.stacks.llama_cpp import LLAMA_CPP
from turntap.stacks.ollama import OLLAMA
from turntap.stacks.sglang import SGLANG
from turntap.stacks.vllm import VLLM

STACKS = {stack.name: stack for stack in (OLLAMA, LLAMA_CPP, VLLM, SGLANG)}
DEFAULT_STACK = OLLAMA
STACK_RULES = StackRules(list(STACKS.values()))
