import pytest

from tests.real.launch import running


@pytest.fixture(scope="session")
def ollama():
    with running("ollama") as url:
        yield url


@pytest.fixture(scope="session")
def llama_cpp():
    """With the model's own template, which has no tools."""
    with running("llama.cpp") as url:
        yield url


@pytest.fixture(scope="session")
def llama_cpp_with_tools():
    with running("llama.cpp", "--tool-template") as url:
        yield url
