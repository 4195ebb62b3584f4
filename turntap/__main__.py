"""The entry point of the `turntap` command."""

import sys


def main() -> None:
    try:
        from turntap.cli import app

        app.main()
    except KeyboardInterrupt:  # typer catches it only once it has been imported, and is running
        sys.exit(130)


if __name__ == "__main__":
    main()
