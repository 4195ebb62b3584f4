"""Which parser to name in a fix, on the stacks that take a parser's name at launch.

`wire.dialects` names the usual parser for each dialect. `families` tells a model's family by its name. `vllm`
and `sglang` say which families have a parser of their own, which release brought each parser, and what else it
needs, as the types in `options`. `stacks.parser_choice` turns all that into the steps of a fix.
"""
