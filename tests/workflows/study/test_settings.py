"""A study's file, its list of tasks, and what is stored of its command."""

from pathlib import Path

import pytest

from turntap.errors import InputError
from turntap.replay.matrix_file import load_settings
from turntap.workflows.study.plan import StudyPlan, mask_secrets
from turntap.workflows.study.settings import StudySettings

TASKS = ("Fix issue #3", '{"id": 2}', "café\u2028x")
CLEAN = "\n".join(TASKS)


def read_tasks(data, name="tasks.txt"):
    Path(name).write_bytes(data)
    return load_settings(StudySettings, None, {"tasks": Path(name)}).list_tasks()


def read_file(text):
    Path("study").mkdir(exist_ok=True)
    Path("study/s.toml").write_text(text)
    return load_settings(StudySettings, Path("study/s.toml"), {})


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        f"\ufeff{CLEAN}\n\n \n",
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", " \r\r"),
        f"# Mine\n {CLEAN}",
    ],
)
def test_a_task_file_as_users_save_it_gives_the_same_tasks(text):
    assert read_tasks(text.encode()) == TASKS


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"\n# none\n", "holds no task"),
        (b"a\nb\na\n", "line 3: the task 'a' is given twice"),
        ("a\nb".encode("utf-16"), "not UTF-8"),
        ("a\nb".encode("utf-16-le"), "not UTF-8"),
        (b"a" * 100_001, "over 100,000 bytes"),
        (b'["a", "b"]', "one JSON document"),
        (b'{\n "tasks": ["a"]\n}', "one JSON document"),
    ],
    ids=range(7),
)
def test_a_bad_task_file_names_the_cause(data, message):
    with pytest.raises(InputError, match=message):
        read_tasks(data, "tasks.json")


def test_a_files_command_and_task_file_are_beside_it():
    settings = read_file("command = \"python 'my agent.py'\"\ntasks = 'list.txt'\ntask = 'a'")
    Path("study/list.txt").write_text("b")
    assert settings.command == ("python", "my agent.py")
    assert (settings.folder, settings.list_tasks()) == (Path("study").absolute(), ("a", "b"))


def test_a_file_may_list_its_tasks_under_either_key():
    assert (
        read_file("tasks = ['a', 2]").list_tasks() == read_file("task = ['a', 2]").list_tasks() == ("a", "2")
    )


@pytest.mark.parametrize("command", ["cd x && python a.py", "python a.py $TURNTAP_TASK"])
def test_a_command_that_needs_a_shell_is_refused(command):
    with pytest.raises(InputError, match="no shell reads it"):
        read_file(f"command = '{command}'")


def test_an_edited_harness_is_noticed():
    def plan():
        flags = {"command": ["sh", "agent.sh"], "to": "ollama", "task": "a"}
        return StudyPlan.from_settings(load_settings(StudySettings, None, flags))

    Path("agent.sh").write_text("true")
    record = plan().record([], {})
    assert plan().changed_files(record) == []
    Path("agent.sh").write_text("false")
    assert plan().changed_files(record) == ["agent.sh"]


def test_a_stored_command_holds_no_key():
    words = ["env", "HF_TOKEN=s3", "a", "--api-key", "s3", "--password=s3", "http://u:s3@h", "b --key s3"]
    assert "s3" not in " ".join(mask_secrets(words))
    harmless = ["a", "--max-tokens", "9", "http://h:80/x"]
    assert mask_secrets(harmless) == harmless
