"""report.html, which a command writes once its results are safe."""

import shlex
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from emstep.data.output import PathLike, write_files
from emstep.errors import InputError
from emstep.shell.terminal import note

if TYPE_CHECKING:
    from emstep.shell.report import View

REPORT_FILE = "report.html"


def command_line() -> str:
    return shlex.join(["emstep", *sys.argv[1:]])


def write_report(
    directory: Path, seed: int, inputs: Iterable[PathLike | None], view: Callable[[], "View"], quiet: bool = False
) -> None:
    """`view` is called here, so that whatever goes wrong with the report is only a note."""
    path = directory / REPORT_FILE
    try:
        from emstep.shell.report.page import report_page

        write_files({path: report_page(view(), command_line(), seed)}, inputs)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        stale = f" {path} is as it was before this run." if path.is_file() else ""
        note(f"The results are complete, but there is no report ({cause}).{stale}")
    else:
        if not quiet:
            note(f"Open {path} to see the fit.")
