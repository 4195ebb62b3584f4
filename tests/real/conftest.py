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


@pytest.fixture(scope="session")
def granite_ollama():
    """Serves granite-350m, which refuses tools, and granite-350m-tools."""
    with running("ollama", "--size", "granite") as url:
        yield url


@pytest.fixture(scope="session")
def granite_llama_cpp():
    """Serves granite-350m with its own template, which takes tools."""
    with running("llama.cpp", "--size", "granite") as url:
        yield url
