"""Writing a report's page and figures."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from turntap.analysis.cautions import HEADLINES
from turntap.analysis.diagnosis import Diagnoses
from turntap.cli.extras import needing_extra
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.render.charts.material import Material
from turntap.render.figures import nothing_to_report
from turntap.render.report_html import report_html
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.render.charts.images import Drawn


def write_page(material: Material, found: Diagnoses, file: Path | None) -> None:
    try:
        images, notes = _draw(material, "svg")
    except InputError as missing:
        images, notes = [], [f"No figures were drawn. {missing}"]
    page = report_html(material, found, images, notes).encode()
    if file:
        with _writing(file):
            file.write_bytes(page)
        tell(f"Wrote {file}.")
    else:
        sys.stdout.buffer.write(page)
    for note in notes:
        tell(note)


def write_figures(material: Material, form: str, folder: Path) -> None:
    images, notes = _draw(material, form)
    if not images:
        raise InputError(nothing_to_report(material.report))
    files = {f"{image.name}.{form}": image.content for image in images}
    with _writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
    tell(f"Wrote {counted(len(files), 'figure')} to {folder}: {', '.join(files)}.")
    cautions = dict.fromkeys(HEADLINES[warning.code] for warning in material.report.warnings)
    for note in (*notes, *cautions):  # the figures have no place for them
        tell(note)


def _draw(material: Material, form: str) -> "Drawn":
    with needing_extra("plots", "matplotlib"):
        from turntap.render.charts.images import draw
    return draw(material, form)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"Cannot write {error.filename or path}: {error.strerror}. Check --output."
        ) from None
