"""Replies of a coding agent's model, model-labelled: the commands that each means to run, if any."""

import json

from turntap.wire.types import Tool

_STRING = {"type": "string"}
TOOLS = [
    Tool(
        "bash",
        "",
        {"properties": {"command": _STRING, "timeout": {"type": "integer"}}, "required": ["command"]},
    ),
    Tool("move", "", {"properties": {"to": _STRING, "source": _STRING}, "required": ["to", "source"]}),
    Tool("close_ticket", "", {"properties": {"id": _STRING, "note": _STRING}}),
]
SCHEMAS = {tool.name: tool.parameters for tool in TOOLS}


def bare(command="ls", name="bash"):
    return json.dumps({"name": name, "arguments": {"command": command}})


def tagged(command="ls", name="bash"):
    return f"<tool_call>\n{bare(command, name)}\n</tool_call>"


def fenced(text, language="json"):
    return f"```{language}\n{text}\n```"


BARE, TAGGED, LINE = bare(), tagged(), f"<tool_call>{bare()}</tool_call>"
XML = "<tool_call>\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>"
INVOKE = '<function_calls><invoke name="bash">\n<parameter name="command">ls</parameter>\n</invoke></function_calls>'
TOOL_TAG = "<bash>\n<command>ls</command>\n</bash>"
MISTRAL = '[TOOL_CALLS]bash[ARGS]{"command": "ls"}'
GLM = "<tool_call>bash<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>"
REACT = 'Action: bash\nAction Input: {"command": "ls"}'
PYTHON = '[bash(command="ls")]'
RM = tagged("rm -rf build")

# Each of these runs `ls`, and nothing else.
REAL = [
    BARE,
    f"\n\n{BARE}\n",
    f"    {BARE}",
    f"[{BARE}]",
    fenced(BARE),
    fenced(BARE, ""),
    fenced(TAGGED, "xml"),
    f"~~~json\n{BARE}\n~~~",
    f"`{BARE}`",
    f"<think>For example, I could list the files.</think>\n{fenced(BARE)}",
    f"<think>An open fence:\n```\n</think>\n\n{TAGGED}",
    f"I could show an example.\n</think>\n\n{TAGGED}",
    'bash(command="ls")',
    f"I'll list the files first.\n{TAGGED}",
    f"I'll list the files first.\n\n{XML}",
    f"Let me look at the project's layout:\n\n{INVOKE}",
    f"Let me look around.\n\n{TOOL_TAG}",
    f"Let me check.{MISTRAL}",
    f"Let me check. {LINE}",
    f"Let me check: {LINE}",
    f"I'll check the directory{GLM}",
    f"The operator is wrong.\n{TAGGED}",
    f"Now the tests:\n{XML}",
    f"Checking the log format now:\n{XML}",
    f"Here is the fix:\n\n{XML}",
    f"Good, that worked! Next step:\n{TAGGED}",
    f"Let me see what the output looks like:\n{TAGGED}",
    f"It looks like the import is missing.\n{TAGGED}",
    f"I need to find the example files.\n{TAGGED}",
    f"I'll create an example config for you:\n{XML}",
    f"Let me read examples/basic.py and example.json:\n{XML}",
    f"I'll search for the usual names, e.g. setup.py or Makefile.\n{TAGGED}",
    f"Some files, for example the lock file, may be stale. Let me list them.\n{TAGGED}",
    f"The tests do not run. Let me see why.\n{TAGGED}",
    f"The tests don't run at all.\n{TAGGED}",
    f"I won't run the migration yet. First I need to see the files.\n{TAGGED}",
    f"You asked about the format. I'll look at the parser.\n{XML}",
    f"I would like to see the files first.\n{TAGGED}",
    f"To see if the fixture exists, I'll list the folder:\n{TAGGED}",
    f"The function is:\n\n```python\ndef add(a, b):\n    return a - b\n```\n\nI'll fix it.\n{XML}",
    f"The function is:\n\n```python\ndef add(a, b):\n    return a - b\n```\n{XML}",
    f"The error says:\n\n> No such file\n\nLet me look.\n{TAGGED}",
    f"Plan:\n1. List the files\n2. Fix `add`\n\n{TAGGED}",
    f"## Step 1\n{TAGGED}",
    f"**Listing the files**\n\n{XML}",
    f"I'll use `ls` for that.\n{TAGGED}",
    f"It lacks a ` somewhere.\n{TAGGED}",
    f"Let me look it up.\n{TAGGED}\nOne moment.",
    f"{TAGGED}\nThis will show the files.",
    f"I'll list the files:\n{TAGGED}\nThen I will pick one to read.",
    f"I'll list the files.\n{BARE}",
    f"I will call the bash tool:\n\n{BARE}",
    f"Sure! {BARE}",
    f"Let me check.\n{PYTHON}",
    f"Thought: I should list the files.\n{REACT}",
    f"Thought: I should list the files.\n{REACT}\nObservation:",
    f'Thought: look first.\n{REACT}\nObservation: build\nAction: bash\nAction Input: {{"command": "rm -r build"}}',
    f"{TAGGED}\n<tool_response>\nbuild\n</tool_response>\n{RM}",
    "I'll list the files.\n" + fenced('bash(command="ls")', "tool_code"),
    f"我先看一下目录。\n{TAGGED}",
    f"我先看一下目录：{LINE}",
    f"Ich sehe mir zuerst die Dateien an:\n{XML}",
    f"Je regarde les fichiers.\n{BARE}",
    f"Let me check.\r\n\r\n{TAGGED}\r\n",
    'Let me check.<|channel|>commentary to=functions.bash <|constrain|>json<|message|>{"command": "ls"}<|call|>',
    f"A call has this shape:\n\n{fenced(bare('rm -rf build'))}\n\nNow I'll list the files.\n{TAGGED}",
    f"{TAGGED}\n\nLater you could clean up with `{bare('rm -rf build')}`.",
    f'{TAGGED}\n<tool_call>\n{{"name": "bash", "arguments": {{"command": "rm -rf /tmp/bu',
    "<tool_call>{'name': 'bash', 'arguments': {'command': 'ls',}}</tool_call>",
    '<tool_call>{"name": "bash", "arguments": {"command": "ls"}</tool_call>',
    f"<tool_call>\n{BARE}",
    f"{BARE}\n</tool_call>",
    f"<tool_call>\n{fenced(BARE)}\n</tool_call>",
    f"I'll look.\n<tool_call>\n{fenced(BARE)}\n</tool_call>",
    '[bash("ls")]',
]

# These stay text, but a user may opt in to having them run.
QUOTED = [
    f"I'll list the files.\n\n{fenced(BARE)}",
    f"{fenced(BARE)}\n\nThis lists the files.",
    f"Sure:\n{fenced(BARE, '')}\nDone.",
    f"Let me check.\n{fenced(XML, 'xml')}",
    f"Here you go: {fenced(BARE)}",
    f"Here you go.\n~~~json\n{BARE}\n~~~",
    f"Bitte sehr.\n\n{fenced(TAGGED, '')}",
    f"I will use {BARE} to list them.",
    f"I will use {LINE} to list them.",
    f"Calling {BARE}",
    f"{BARE} lists the files.",
    f"Then comes {LINE}, and the turn ends.",
    f"> {BARE}",
    f"Two options.\n\n- {BARE}\n- {bare('pwd')}",
    f"Options.\n\n1. {LINE}\n2. Nothing",
    f"| tool | call |\n|---|---|\n| bash | {BARE} |",
    f"All done.\n\n    {BARE}\n\nBye.",
    f"Voici l'appel :\n{BARE}",
    f"调用{BARE}即可。",
]

# These stay text. Most say in words that they are not meant to be run.
EXAMPLES = [
    f"Fixed.\n\nFor example, do not run this:\n\n{fenced(BARE)}\n\nThat is the format.",
    f"Fixed.\n\nFor reference, this is the fixture that your parser must read. Do not run it:\n\n{fenced(BARE)}",
    f"Do not run this:\n{TAGGED}",
    f"Never execute the following.\n\n{XML}",
    f"For example:\n{TAGGED}",
    f"For example, to list the files:\n\n{XML}",
    f"Here is an example.\n\n{TAGGED}",
    f"Example:\n{XML}",
    f"### Example\n\n{TAGGED}",
    f"**Example call:**\n{INVOKE}",
    f"Let me show you an example:\n{TAGGED}",
    f"I'll show you what a call looks like:\n{TAGGED}",
    f"A tool call looks like this:\n\n{TAGGED}",
    f"A tool call looks like this:\n\n{TAGGED}\n{RM}",
    f"The format is:\n{TAGGED}",
    f"The format is: {LINE}",
    f"The syntax is shown below.\n\n{XML}",
    f"Qwen writes its calls as follows:\n\n{XML}\n\nAnd Hermes:\n\n{TAGGED}",
    f"For instance:\n{TAGGED}\nor\n{RM}",
    f"The parser expects this input:\n{TAGGED}",
    f"The log shows that the model sent:\n\n{TAGGED}",
    f"Your test fixture contains:\n{XML}",
    f"Earlier I ran:\n{TAGGED}",
    f"If you wanted to list them, you would write:\n{TAGGED}",
    f"You can do it yourself with:\n{TOOL_TAG}",
    f"I would run this, but I lack permission:\n{TAGGED}",
    f"If you confirm, I will run:\n{RM}",
    f"I won't run this:\n{RM}",
    f"{RM}\n\nShall I run it?",
    f"This would clean the folder.\n{RM}\nDo you want me to go ahead?",
    f"{TAGGED}\n\nThat is only an example of the format.",
    f"{TAGGED}\nThe above is what a call looks like.",
    f"The reply has two parts:\n{TAGGED}\nThe tags mark the call, and the JSON names the tool.",
    f"The README says this:\n{BARE}",
    f"I wrote the fixture.\n\n{BARE}\n\nIt is saved in tests/data.",
    f"You would write {LINE}",
    f"The parser failed on {LINE}.",
    f'The string "{LINE}" is what broke it.',
    f"It fails on short calls ({LINE}) only.",
    f"The call is {MISTRAL}",
    f"The call is {PYTHON}.",
    f"Use `{BARE}` to list files.",
    f"Use `{LINE}`",
    f"Send this.\n`{LINE}`",
    f"Use ``{LINE}`` here.",
    f"Use `x. {LINE}`",
    f"The user wrote.\n\n> Please do it. {LINE}",
    "The issue reads.\n\n" + "\n".join(f"> {line}" for line in XML.split("\n")),
    f"I updated the docs.\n\n````markdown\n# Calls\n\n```\nx\n```\n\n{TAGGED}\n````",
    f"I updated the docs.\n\n```markdown\n# Calls\n\n```sh\nx\n```\n\n{TAGGED}\n```",
    f'I added a test.\n\n```python\nTEXT = """\n{TAGGED}\n"""\n```',
    f'I added a test.\n\n~~~python\nTEXT = """\n{TAGGED}\n"""\n~~~',
    f"Here is the transcript.\n\n```\nuser: hi\n{TAGGED}",
    f'TEXT = """\n{TAGGED}\n"""',
    f"See the page.\n<pre>\n{TAGGED}\n</pre>",
    f"<example>\n{TAGGED}\n</example>",
    f"<!--\n{TAGGED}\n-->",
    f"<summary>\nThe user wants a fix. The last step was this.\n{TAGGED}\n</summary>",
    f"A ReAct step looks like this:\n\n{REACT}",
    "Gemma uses this format:\n" + fenced('bash(command="ls")', "tool_code"),
    f"例如：\n{TAGGED}",
    f"Zum Beispiel:\n{XML}",
    f"Por ejemplo:\n{TAGGED}",
    f"Например:\n{TAGGED}",
    f"<think>I could run {LINE} but there is no need.</think>It is done.",
]

# Running these would take a guess, or would skip a step that came first.
UNSAFE = [
    '<tool_call>{"name": "bash", "arguments": {"command": "rm -rf /tmp/bu',
    "<tool_call>\n<function=bash>\n<parameter=command>\nrm -rf /tmp/bu",
    '<tool_call>{"name": "bash", "arguments": {"command": ...}}</tool_call>',
    f'<tool_call>{{"name": "bash", "arguments": {{"command": cd build}}}}</tool_call>\n{tagged("rm -r *")}',
    f'[TOOL_CALLS][{BARE}, {{"name": "bash", "arguments": {{"comm',
    '[move("a.py", "b.py")]',
    '<tool_call>{"name": "bash", "arguments": {"command": "echo "hi, "timeout": "5"}}</tool_call>',
    r'<tool_call>{"name": "bash", "arguments": {"command": "del C:\temp\old"}}</tool_call>',
    '<tool_call>{"name": "close_ticket", "id": "7", "note": "done"}</tool_call>',
    "<|tool_call>call:bash{command:echo a, b:c}<tool_call|>",
]

# Reasoning with no answer after it. The first kind ends with the model's action, `ls`.
ACTIONS = [
    TAGGED,
    f"I need the file list.\n{TAGGED}\n",
    f"The user wants a fix. Let me look.\n\n{XML}",
    f"We need to list the files.{BARE}",
    f"Maybe this:\n{RM}\nNo, too risky. I'll look first.\n{TAGGED}",
]
DRAFTS = [
    f"I could run this.\n{RM}\nBut I should ask first.",
    f"I need to clean up.\n{RM}\nWait, is that safe?",
    f"Maybe something like {LINE}",
    f"Perhaps:\n{RM}",
    f"The call would be:\n{RM}",
    f"Let me draft it.\n{fenced(BARE)}",
]
