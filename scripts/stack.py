#!/usr/bin/env python3
"""Run real Ollama or llama.cpp with SmolLM2-Instruct, on loopback and in the foreground.

What is missing is first installed into $TURNTAP_STACKS (default ~/.cache/turntap/stacks): the servers from
conda-forge, the model from Hugging Face. Both servers read one GGUF file, so only the stack differs.
"""

import argparse
import fcntl
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

CACHE = Path(os.environ.get("TURNTAP_STACKS") or Path.home() / ".cache/turntap/stacks").absolute()
TEMPLATES = Path(__file__).resolve().parent / "stack-templates"
BUILDS = {"ollama": "ollama=0.24.0=cpu*", "llama.cpp": "llama.cpp=9222=cpu*"}
HUB_CLIENT = "huggingface_hub>=1,<3"
SIZES = ("135M", "360M", "1.7B")
WEIGHT_FILES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
CONTEXT = 4096
THREADS = max(1, (os.cpu_count() or 1) // 2)  # threads spin on each other, so too many are far worse than few


def installed(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """A folder of the cache. Its stamp is written last, so an interrupted or outdated one is built again."""
    folder = CACHE / name
    stamp = folder / ".recipe"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (stamp.exists() and stamp.read_text() == recipe):
            print(f"Installing {name} into {CACHE}.", file=sys.stderr)
            stamp.unlink(missing_ok=True)
            if folder.exists():
                shutil.rmtree(folder)
            build(folder)
            stamp.write_text(recipe)
    return folder


def call(*command: str | Path, env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-2000:]}\n{Path(command[0]).name} failed. Run this again to go on from here.")
    return done.stdout


def programs(stack: str) -> Path:
    def build(folder: Path) -> None:
        if not shutil.which("micromamba"):
            sys.exit("micromamba is not on the PATH. Install it with your package manager, and try again.")
        channel = ("--override-channels", "--channel", "conda-forge")
        call("micromamba", "create", "--yes", "--prefix", folder, *channel, BUILDS[stack])

    return installed(stack, BUILDS[stack], build) / "bin"


def weights(size: str) -> Path:
    repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"

    def build(folder: Path) -> None:
        with TemporaryDirectory() as venv:
            call(sys.executable, "-m", "venv", venv)
            call(f"{venv}/bin/pip", "install", HUB_CLIENT)
            env = os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_UPDATE_CHECK": "1"}
            call(f"{venv}/bin/hf", "download", repository, *WEIGHT_FILES, "--local-dir", folder, env=env)

    return installed(f"weights-{size}", f"{repository} {WEIGHT_FILES}", build)


def model_name(size: str) -> str:
    return f"smol-{size.lower()}"


def models(size: str) -> Path:
    """An Ollama home with both models, and `model.gguf`: the weights as Ollama converted them."""
    ollama, plain = programs("ollama") / "ollama", model_name(size)
    settings = (
        f"PARAMETER stop <|im_end|>\nPARAMETER num_ctx {CONTEXT}\nPARAMETER num_thread {THREADS}\n"
        "PARAMETER repeat_penalty 1\n"  # as on llama.cpp; Ollama's default penalises copying a tool's name
        'TEMPLATE """{}"""\n'
    )
    plain_file = f"FROM {weights(size)}\n" + settings.format((TEMPLATES / "plain.gotmpl").read_text())
    tools_file = f"FROM {plain}\n" + settings.format((TEMPLATES / "tools.gotmpl").read_text())

    def build(home: Path) -> None:
        home.mkdir()
        modelfile = home / "Modelfile"
        with passing_ollama(ollama, home) as env:
            modelfile.write_text(plain_file)
            call(ollama, "create", plain, "--quantize", "q8_0", "--file", modelfile, env=env)
            modelfile.write_text(tools_file)
            call(ollama, "create", f"{plain}-tools", "--file", modelfile, env=env)
            shown = call(ollama, "show", plain, "--modelfile", env=env).splitlines()
        (blob,) = (line.removeprefix("FROM ") for line in shown if line.startswith("FROM "))
        (home / "model.gguf").symlink_to(blob)

    return installed(f"models-{size}", BUILDS["ollama"] + plain_file + tools_file, build)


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
    ollama = programs("ollama") / "ollama"
    os.execve(ollama, [ollama, "serve"], ollama_environment(models(options.size), options.port))


def serve_llama_cpp(options: argparse.Namespace) -> None:
    server = programs("llama.cpp") / "llama-server"
    flags = {
        "--model": models(options.size) / "model.gguf",
        "--alias": model_name(options.size),
        "--host": "127.0.0.1",
        "--port": options.port,
        "--ctx-size": CONTEXT,
        "--threads": THREADS,
        "--parallel": 1,
    }
    if options.tool_template:
        flags["--chat-template-file"] = TEMPLATES / "tools.jinja"
    os.execv(server, [server, "--jinja", *(str(word) for flag in flags.items() for word in flag)])


def main() -> None:
    sized = argparse.ArgumentParser(add_help=False)
    sized.add_argument("--size", choices=SIZES, default=SIZES[0], help="default: %(default)s")
    served = argparse.ArgumentParser(add_help=False, parents=[sized])
    served.add_argument("port", type=int)

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_subparsers(required=True).add_parser
    add("install", parents=[sized], help="install both, and start nothing").set_defaults(job=install)
    ollama = add("ollama", parents=[served], help="serve smol-SIZE, which refuses tools, and smol-SIZE-tools")
    ollama.set_defaults(job=serve_ollama)
    llama_cpp = add("llama.cpp", parents=[served], help="serve smol-SIZE, whose own template drops tools")
    llama_cpp.add_argument("--tool-template", action="store_true", help="use a template that takes tools")
    llama_cpp.set_defaults(job=serve_llama_cpp)
    options = parser.parse_args()
    try:
        options.job(options)
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
