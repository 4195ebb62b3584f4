#!/usr/bin/env python3
"""Run real Ollama or llama.cpp with SmolLM2-Instruct or Granite 4.0 350M, on loopback and in the foreground.

What is missing is first installed into $TURNTAP_STACKS (default ~/.cache/turntap/stacks): the servers from
conda-forge, the model from Hugging Face. Both servers read one GGUF file, so only the stack differs.
MODEL is smol-SIZE, or granite-350m with --size granite.
"""

import argparse
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))  # for when this file is run by its path

from scripts.install_cache import InstallCache, call, conda_environment

CACHE = InstallCache("TURNTAP_STACKS", "stacks")
TEMPLATES = Path(__file__).resolve().parent / "stack-templates"
BUILDS = {"ollama": "ollama=0.24.0=cpu*", "llama.cpp": "llama.cpp=9222=cpu*"}
CONVERTER = Path(__file__).resolve().parent / "granite_gguf.py"
PACKAGES = ("huggingface_hub>=1,<3", "gguf>=0.17.1,<1", "safetensors>=0.4,<1")
GRANITE = "granite"
SIZES = ("135M", "360M", "1.7B", GRANITE)
WEIGHT_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
CONTEXT = 4096
THREADS = max(1, (os.cpu_count() or 1) // 2)  # threads spin on each other, so too many are far worse than few


def programs(stack: str) -> Path:
    return CACHE.installed(stack, BUILDS[stack], lambda to: conda_environment(to, BUILDS[stack])) / "bin"


def python_tools() -> Path:
    """The programs of an environment that can download and convert a model."""

    def build(venv: Path) -> None:
        call(sys.executable, "-m", "venv", venv)
        call(venv / "bin/pip", "install", "--no-compile", *PACKAGES)

    return CACHE.installed("python-tools", f"{sys.version} {PACKAGES}", build) / "bin"


def weights(size: str) -> Path:
    repository, files = f"HuggingFaceTB/SmolLM2-{size}-Instruct", WEIGHT_FILES
    if size == GRANITE:
        repository, files = "ibm-granite/granite-4.0-350m", (*WEIGHT_FILES, "chat_template.jinja")

    def build(folder: Path) -> None:
        env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
        call(python_tools() / "hf", "download", repository, *files, "--local-dir", folder, env=env)

    return CACHE.installed(f"weights-{size}", f"{repository} {files}", build)


def model_name(size: str) -> str:
    return "granite-350m" if size == GRANITE else f"smol-{size.lower()}"


def modelfile(source: str | Path, template: str, *parameters: str) -> str:
    # No penalty, as on llama.cpp; Ollama's default penalises copying a tool's name.
    shared = (f"num_thread {THREADS}", "repeat_penalty 1")
    settings = "".join(f"PARAMETER {parameter}\n" for parameter in (*parameters, *shared))
    return f'FROM {source}\n{settings}TEMPLATE """{(TEMPLATES / template).read_text()}"""\n'


def models(size: str) -> Path:
    """An Ollama home with both models, and `model.gguf`: the weights that they share."""
    ollama, plain, source = programs("ollama") / "ollama", model_name(size), weights(size)
    if size == GRANITE:  # with no num_ctx, which would override OLLAMA_CONTEXT_LENGTH
        plain_file = modelfile("./model.gguf", "granite-plain.gotmpl")
        tools_file = modelfile(plain, "granite-tools.gotmpl")
        converter, quantize = CONVERTER.read_text(), ()
    else:
        parameters = ("stop <|im_end|>", f"num_ctx {CONTEXT}")
        plain_file = modelfile(source, "plain.gotmpl", *parameters)
        tools_file = modelfile(plain, "tools.gotmpl", *parameters)
        converter, quantize = "", ("--quantize", "q8_0")

    def build(home: Path) -> None:
        home.mkdir()
        file, gguf = home / "Modelfile", home / "model.gguf"
        if converter:
            call(python_tools() / "python", CONVERTER, source, gguf)
        with passing_ollama(ollama, home) as env:
            file.write_text(plain_file)
            call(ollama, "create", plain, *quantize, "--file", file, env=env)
            file.write_text(tools_file)
            call(ollama, "create", f"{plain}-tools", "--file", file, env=env)
            shown = call(ollama, "show", plain, "--modelfile", env=env).splitlines()
        (blob,) = (line.removeprefix("FROM ") for line in shown if line.startswith("FROM "))
        gguf.unlink(missing_ok=True)  # Ollama has its own copy
        gguf.symlink_to(blob)

    return CACHE.installed(f"models-{size}", BUILDS["ollama"] + converter + plain_file + tools_file, build)


def ollama_environment(home: Path, port: int) -> dict[str, str]:
    """Keeps it apart from any Ollama that the user has."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("OLLAMA_")}
    return inherited | {"HOME": str(home), "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}


@contextmanager
def passing_ollama(ollama: Path, home: Path) -> Iterator[dict[str, str]]:
    """Only a running server can import a model. Gives the environment that reaches it."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        env = ollama_environment(home, probe.getsockname()[1])
    log = home / "import.log"
    with (
        log.open("w") as output,
        subprocess.Popen([ollama, "serve"], env=env, stdout=output, stderr=output) as server,
    ):
        try:
            deadline = time.monotonic() + 120
            while subprocess.run([ollama, "list"], env=env, capture_output=True).returncode:
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"Ollama did not start. See {log}.")
                time.sleep(0.2)
            yield env
        finally:
            server.terminate()


def install(options: argparse.Namespace) -> None:
    models(options.size)
    programs("llama.cpp")


def serve_ollama(options: argparse.Namespace) -> None:
    if options.context and options.size != GRANITE:
        sys.exit(f"On Ollama, SmolLM2 has a fixed context of {CONTEXT}. Use --context with --size granite.")
    ollama = programs("ollama") / "ollama"
    env = ollama_environment(models(options.size), options.port)
    os.execve(ollama, [ollama, "serve"], env | {"OLLAMA_CONTEXT_LENGTH": str(options.context or CONTEXT)})


def serve_llama_cpp(options: argparse.Namespace) -> None:
    if options.tool_template and options.size == GRANITE:
        sys.exit("Granite's own template takes tools. Leave out --tool-template, which is for SmolLM2.")
    server = programs("llama.cpp") / "llama-server"
    flags = {
        "--model": models(options.size) / "model.gguf",
        "--alias": model_name(options.size),
        "--host": "127.0.0.1",
        "--port": options.port,
        "--ctx-size": options.context or CONTEXT,
        "--threads": THREADS,
        "--parallel": options.parallel,
    }
    if options.tool_template:
        flags["--chat-template-file"] = TEMPLATES / "tools.jinja"
    os.execv(server, [server, "--jinja", *(str(word) for flag in flags.items() for word in flag)])


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number of 1 or more")
    return int(text)


def main() -> None:
    sized = argparse.ArgumentParser(add_help=False)
    sized.add_argument("--size", choices=SIZES, default=SIZES[0], help="default: %(default)s")
    served = argparse.ArgumentParser(add_help=False, parents=[sized])
    served.add_argument("port", type=int)
    served.add_argument("--context", type=positive, metavar="N", help=f"in tokens; default: {CONTEXT}")

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_subparsers(required=True).add_parser
    add("install", parents=[sized], help="install both, and start nothing").set_defaults(job=install)
    ollama = add("ollama", parents=[served], help="serve MODEL, which refuses tools, and MODEL-tools")
    ollama.set_defaults(job=serve_ollama)
    llama_cpp = add("llama.cpp", parents=[served], help="serve MODEL; SmolLM2's own template drops tools")
    llama_cpp.add_argument(
        "--parallel", type=positive, default=1, metavar="N", help="slots that divide the context; default: 1"
    )
    llama_cpp.add_argument("--tool-template", action="store_true", help="use a template that takes tools")
    llama_cpp.set_defaults(job=serve_llama_cpp)
    options = parser.parse_args()
    try:
        options.job(options)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
