"""Compares turntap with an installed bfcl-eval: verdicts on multi-turn answers, and the requests of Prompt mode.

BFCL's own code runs here, and it passes calls to `eval`. They are its reference answers and our mutations of them.

    pip install --no-deps bfcl-eval==2026.3.23 mpmath
    pip install filelock tenacity tree_sitter==0.21.3 tree-sitter-java==0.21.0 tree-sitter-javascript==0.21.4
    python -m benchmarks.bfcl_agreement
"""

import argparse
import copy
import random
from collections import Counter, defaultdict

import orjson
from bfcl_eval import utils
from bfcl_eval.constants.default_prompts import DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_PROMPTING
from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_utils
from bfcl_eval.eval_checker.multi_turn_eval.multi_turn_checker import multi_turn_checker
from bfcl_eval.model_handler import utils as handling

from turntap.channels.registry import BfclPromptChannel
from turntap.suites import bfcl_package
from turntap.suites.bfcl_prompt import PromptHistory, is_call_list, python_call
from turntap.suites.case_run import classify_case_reply
from turntap.suites.conversation import CaseConversation
from turntap.suites.files import load_cases
from turntap.suites.matching import reference_call
from turntap.suites.simulation import Simulators, check_rounds
from turntap.wire.exchange import Exchange
from turntap.wire.types import ToolCall

# Each mutation changes `turns` in place, at one call: turns[turn][at].


def drop_call(turns, turn, at, rng):
    del turns[turn][at]


def repeat_call(turns, turn, at, rng):
    turns[turn].insert(at, turns[turn][at])


def reverse_turn(turns, turn, at, rng):
    turns[turn].reverse()


def move_call(turns, turn, at, rng):
    other = rng.choice([each for each in (turn - 1, turn + 1) if 0 <= each < len(turns)] or [turn])
    call = turns[turn].pop(at)
    turns[other].insert(len(turns[other]) if other < turn else 0, call)


def add_call(turns, turn, at, rng):
    extra = rng.choice([call for calls in turns for call in calls] + [ToolCall("no_such_tool", {})])
    rng.choice(turns).append(extra)


def editing_an_argument(edit):
    def mutate(turns, turn, at, rng):
        call = turns[turn][at]
        arguments = dict(call.arguments)
        name = rng.choice(list(arguments) or ["unknown"])
        arguments |= edit(name, arguments.pop(name, 1), rng)
        turns[turn][at] = ToolCall(call.name, arguments)

    return mutate


def other_value(name, value, rng):
    if type(value) is str:
        return {name: rng.choice([value.upper(), value + "x", value[:-1], ""])}
    if type(value) in (list, dict):
        return {name: value[1:] if type(value) is list else dict(list(value.items())[1:])}
    return {name: not value if type(value) is bool else (value or 0) + 1}


def other_type(name, value, rng):
    near = {int: float, float: int, bool: int}.get(type(value), lambda value: [value])
    return {name: rng.choice([near(value), str(value), None])}


MUTATIONS = {
    "a call dropped": drop_call,
    "a call repeated": repeat_call,
    "a call added": add_call,
    "a call moved to another turn": move_call,
    "a turn's calls reversed": reverse_turn,
    "an argument's value changed": editing_an_argument(other_value),
    "an argument's type changed": editing_an_argument(other_type),
    "an argument dropped or renamed": editing_an_argument(lambda n, v, rng: rng.choice([{}, {f"{n}_x": v}])),
}


def forget_instances():
    """BFCL keeps its simulators among a module's globals, by the model's name and the case's id."""
    for name in [name for name in vars(multi_turn_utils) if name.endswith("_instance")]:
        delattr(multi_turn_utils, name)


def written(calls):
    return handling.convert_to_function_call([{call.name: call.arguments} for call in calls])


def their_verdict(entry, answer, turns):
    forget_instances()
    steps = [[written(calls)] if calls else [] for calls in turns]
    return multi_turn_checker(steps, answer, entry, "", "model")["valid"]


def has_equal_results(case, entry, turns):
    """Whether the model would be shown the same text for each call."""
    forget_instances()
    calls, ours = [call for calls in turns for call in calls], Simulators(case.scenario)
    setting = (entry["initial_config"], entry["involved_classes"], "model", entry["id"])
    theirs, _ = multi_turn_utils.execute_multi_turn_func_call(
        written(calls), *setting, case.scenario.long_context
    )
    return theirs == [ours.run(call.name, call.arguments) for call in calls]


def has_equal_prompt(case, entry, sentences):
    """Whether Prompt mode has the same first request, and the same messages for results and for further tools."""
    history = PromptHistory(case, sentences)
    opening = copy.deepcopy(entry["question"][0])
    pairs = [
        (
            list(history.messages),
            handling.system_prompt_pre_processing_chat_model(opening, entry["function"], entry["id"]),
        )
    ]
    for number, docs in entry.get("missed_function", {}).items():
        history.add_round("", int(number))
        theirs = DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_PROMPTING.format(functions=docs)
        pairs.append((history.messages[-1]["content"], theirs))
    calls = reference_turns(case)[-1] if case.scenario else []
    if calls:
        results, reply = ["it's done"] * len(calls), f"[{', '.join(map(python_call, calls))}]"
        history.add_results(reply, calls, results)
        decoded = {"model_responses_decoded": handling.default_decode_execute_prompting(reply)}
        pairs.append(
            (
                history.messages[-1]["content"],
                handling.format_execution_results_prompting({}, results, decoded),
            )
        )
    return all(ours == theirs for ours, theirs in pairs)


def is_read_alike(case, sentences):
    """Whether a right reply in Prompt mode gives the same calls, as a bare list, without brackets and in backticks."""
    conversation = CaseConversation(case, 1, None, sentences)
    key, request = conversation.key, {"model": "m", **conversation.request_fields()}
    if case.scenario:
        calls = [
            call for turn in reference_turns(case) for call in turn if call.name not in case.withheld_tools
        ]
    else:
        calls = [reference_call(key, call, None) for call in case.expected]
    if not calls:
        return True
    listed = ", ".join(map(python_call, calls))
    for text in (f"[{listed}]", listed, f"```\n[{listed}]\n```"):
        reply = {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}
        exchange = Exchange(
            path="/v1/chat/completions",
            channel=BfclPromptChannel.name,
            request_body=orjson.dumps(request),
            sent_body=orjson.dumps({"model": "m", "messages": conversation.prompt_messages}),
            status=200,
            response_body=orjson.dumps(reply),
        )
        ours = [{call.name: call.arguments} for call in classify_case_reply(key, exchange).verdict.calls]
        try:
            theirs = handling.default_decode_ast_prompting(text)
        except SyntaxError:  # a parameter is named by a keyword of Python
            theirs = None
        if theirs != (ours if is_call_list(text) else None):
            return False
    return True


def reference_turns(case):
    return [[ToolCall(call.name, call.arguments) for call in each.expected] for each in case.rounds]


def make_answers(case, draws):
    yield "the reference", reference_turns(case)
    for kind, mutate in MUTATIONS.items():
        for draw in range(draws):
            rng, turns = random.Random(f"{case.id} {kind} {draw}"), reference_turns(case)
            places = [(turn, at) for turn, calls in enumerate(turns) for at in range(len(calls))]
            mutate(turns, *rng.choice(places), rng)
            yield kind, turns


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--draws", type=int, default=1, help="of each mutation, for each case; default: 1")
    draws = parser.parse_args().draws
    cases = load_cases(bfcl_package.NAME, ["single_turn", "multi_turn"]).cases
    categories = dict.fromkeys(case.category for case in cases)
    entries = {entry["id"]: entry for name in categories for entry in utils.load_dataset_entry(name)}
    multi_turn = [case for case in cases if case.scenario]
    truths = (utils.load_ground_truth_entry(name) for name in {case.category for case in multi_turn})
    answers = {entry["id"]: entry["ground_truth"] for each in truths for entry in each}

    sentences = bfcl_package.load_prompt_sentences()
    differing = [case.id for case in cases if not has_equal_prompt(case, entries[case.id], sentences)]
    print(f"Prompt mode's messages differ in {len(differing)} of {len(cases):,} cases. {differing[:20]}")
    with_calls = [case for case in cases if case.expected or case.scenario]
    differing = [case.id for case in with_calls if not is_read_alike(case, sentences)]
    print(
        f"A right reply is read differently in {len(differing)} of {len(with_calls):,} cases. {differing[:20]}"
    )
    differing = [c.id for c in multi_turn if not has_equal_results(c, entries[c.id], reference_turns(c))]
    print(
        f"The reference calls' results differ in {len(differing)} of {len(multi_turn)} cases. {differing[:20]}"
    )

    counts = defaultdict(Counter)
    for case in multi_turn:
        for kind, turns in make_answers(case, draws):
            ours = check_rounds(case.scenario, [each.expected for each in case.rounds], turns) is None
            theirs = their_verdict(entries[case.id], answers[case.id], turns)
            counts[kind][ours if ours == theirs else None] += 1
            if ours != theirs:
                print(f"{case.id}, {kind}: turntap {'passes' if ours else 'fails'} it, and BFCL does not.")
    print("\n| answers | number | both pass | both fail | disagree |\n|---|--:|--:|--:|--:|")
    for kind, count in counts.items():
        print(f"| {kind} | {count.total():,} | {count[True]:,} | {count[False]:,} | {count[None]} |")


if __name__ == "__main__":
    main()
