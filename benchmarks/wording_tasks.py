"""The tasks of benchmarks/wordings.py: one set to choose a wording by, and one that is held out from the choosing."""

from typing import NamedTuple


class Step(NamedTuple):
    """A call that a task needs, and its result."""

    name: str
    arguments: dict
    result: str


class Task(NamedTuple):
    """A question, the calls that it needs, and a word that the answer must hold."""

    question: str
    steps: list[Step]
    word: str


class TaskSet(NamedTuple):
    """Tasks that share their tools and system prompt, so that a server can reuse the prompt's start."""

    system: str
    tools: list[dict]
    tasks: list[Task]


def tool(name, description, /, **types):
    properties = {key: {"type": kind} for key, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def step(name, result, /, **arguments):
    return Step(name, arguments, result)


def weather(city, celsius):
    return step("get_weather", f'{{"celsius": {celsius}, "sky": "rain"}}', city=city)


def read(path, text):
    return step("read_file", text, path=path)


CHOOSING = TaskSet(
    "",
    [
        tool("get_weather", "Get the current weather in a city.", city="string"),
        tool("read_file", "Read a text file.", path="string"),
        tool("find_city", "Find the city where a person lives.", person="string"),
        tool("to_euros", "Convert US dollars to euros.", dollars="number"),
        tool("get_price", "Get a product's price in US dollars.", product="string"),
    ],
    [
        Task(
            "Read notes.txt, then get the weather in the city that it names.",
            [read("notes.txt", "Next stop: Lima"), weather("Lima", 19)],
            "19",
        ),
        Task(
            "Find the city where Maria lives, then get the weather there.",
            [step("find_city", '{"city": "Oslo"}', person="Maria"), weather("Oslo", 7)],
            "7",
        ),
        Task(
            "What is the weather where Kenji lives?",
            [step("find_city", "Osaka", person="Kenji"), weather("Osaka", 23)],
            "23",
        ),
        Task(
            "Get the price of a kettle and convert it to euros.",
            [step("get_price", '{"dollars": 40}', product="kettle"), step("to_euros", "36.8", dollars=40)],
            "36.8",
        ),
        Task(
            "How much is the lamp in euros? Look up its price first.",
            [step("get_price", "25", product="lamp"), step("to_euros", '{"euros": 23}', dollars=25)],
            "23",
        ),
        Task(
            "Read index.txt. It names another file. Read that file too, and tell me the password in it.",
            [read("index.txt", "See vault.txt"), read("vault.txt", "The password is walrus.")],
            "walrus",
        ),
        Task(
            "Get the weather in Oslo and in Lima.",
            [weather("Oslo", 7), weather("Lima", 19)],
            "19",
        ),
        Task(
            "Read wish.txt and get the price of the product that it mentions.",
            [read("wish.txt", "I want a bicycle."), step("get_price", '{"dollars": 310}', product="bicycle")],
            "310",
        ),
        Task("What is the weather in Oslo?", [weather("Oslo", 7)], "7"),
        Task("How much is 40 dollars in euros?", [step("to_euros", "36.8", dollars=40)], "36.8"),
        Task("Show me what is in notes.txt", [read("notes.txt", "Buy oat milk.")], "oat milk"),
        Task("Who wrote Hamlet?", [], "Shakespeare"),
    ],
)

HELD_OUT = TaskSet(
    "You are a careful assistant for a small software company.",
    [
        tool("find_user", "Look up a user's id by email address.", email="string"),
        tool("list_orders", "List the orders of a user.", user_id="integer"),
        tool("track_order", "Get the delivery status of an order.", order_id="string"),
        tool("search_code", "Find the file that contains some text.", text="string"),
        tool("read_file", "Read a file.", path="string"),
        tool("run_tests", "Run the tests in a file.", path="string"),
    ],
    [
        Task(
            "Look up the user ana@example.com, then list her orders.",
            [
                step("find_user", '{"user_id": 42}', email="ana@example.com"),
                step("list_orders", '["A-17"]', user_id=42),
            ],
            "A-17",
        ),
        Task(
            "Which orders does bo@example.com have?",
            [step("find_user", '{"id": 7}', email="bo@example.com"), step("list_orders", "K-90", user_id=7)],
            "K-90",
        ),
        Task(
            "List the orders of user 15 and track the order that you find.",
            [
                step("list_orders", '[{"order_id": "B-52"}]', user_id=15),
                step("track_order", '{"status": "shipped"}', order_id="B-52"),
            ],
            "shipped",
        ),
        Task(
            "Search the code for MAX_RETRIES, then read that file and tell me its value.",
            [step("search_code", "config.py", text="MAX_RETRIES"), read("config.py", "MAX_RETRIES = 12")],
            "12",
        ),
        Task(
            "Find the file that contains test_login, and run its tests.",
            [
                step("search_code", '{"path": "test_auth.py"}', text="test_login"),
                step("run_tests", "3 passed", path="test_auth.py"),
            ],
            "pass",
        ),
        Task(
            "Read ticket.txt and track the order that it is about.",
            [read("ticket.txt", "Where is my order C-33?"), step("track_order", "delayed", order_id="C-33")],
            "delayed",
        ),
        Task(
            "Track the orders D-1 and D-2.",
            [step("track_order", "shipped", order_id="D-1"), step("track_order", "lost", order_id="D-2")],
            "lost",
        ),
        Task(
            "First read owner.txt to get an email address. Then look up that user's id.",
            [
                read("owner.txt", "cy@example.com"),
                step("find_user", '{"user_id": 88}', email="cy@example.com"),
            ],
            "88",
        ),
        Task("Where is order E-5?", [step("track_order", '{"status": "in Leeds"}', order_id="E-5")], "Leeds"),
        Task("Run the tests in test_cart.py.", [step("run_tests", "9 passed", path="test_cart.py")], "pass"),
        Task("What is in VERSION.txt?", [read("VERSION.txt", "4.2.1")], "4.2.1"),
        Task("What is the capital of France?", [], "Paris"),
    ],
)
TASK_SETS = {"choosing": CHOOSING, "held-out": HELD_OUT}
