"""Say how to install one of turntap's extras, in a way that fits how turntap itself was installed."""

import json
import re
import shlex
import sys


def advise_install(extra: str) -> str:
    """Return a sentence that ends in the command which installs `extra`."""
    from importlib import metadata  # slow, and only an error needs it

    in_clone = f'In a clone of turntap, run: pip install ".[{extra}]"'
    try:
        installed = metadata.distribution("turntap")
    except metadata.PackageNotFoundError:
        return in_clone
    if "dir_info" in json.loads(installed.read_text("direct_url.json") or "{}"):
        return in_clone

    # A wheel or a git URL leaves no clone. Naming the libraries never fetches another turntap.
    marker = re.compile(rf"""extra == ['"]{extra}['"]""")
    libraries = [line.partition(";")[0].strip() for line in installed.requires or () if marker.search(line)]
    # The Python is named, since the pip on the PATH is another one's after `pipx install` or `uv tool install`.
    if (installed.read_text("INSTALLER") or "").strip() == "uv":
        installer = ["uv", "pip", "install", "--python", sys.executable]
    else:
        installer = [sys.executable, "-m", "pip", "install"]
    return f"Run: {shlex.join(installer + libraries)}"
