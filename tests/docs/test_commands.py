from scripts.command_reference import PAGE, reference


def test_the_command_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == reference(), "Run: python scripts/command_reference.py"
