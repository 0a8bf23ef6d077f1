"""What every job returns: the answer in each of the forms in which it is shown or kept."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from emstep.data.output import Content, PathLike, write_files
from emstep.diagnostics import Diagnostic
from emstep.errors import InputError
from emstep.shell import output_folder
from emstep.shell.output_folder import OutputFolder
from emstep.shell.report.loading import load_without_help

if TYPE_CHECKING:
    from emstep.shell.report.view import View

MODEL_FILE = output_folder.MODEL_FILE
REPORT_FILE = "report.html"


class TextTable(NamedTuple):
    """Aligned columns in a summary."""

    header: Sequence[str]
    rows: Sequence[Sequence[Any]]


class Listing(NamedTuple):
    """A whole file in a summary, such as a row of output for each row of input. With `-o` it is not printed."""

    content: Content


class NoReport(Diagnostic):
    """The results were written, but the page that shows them was not."""


class Result:
    """A job's answer. Commands print and write it; in Python it also draws itself and shows in a notebook."""

    notes: Sequence[Diagnostic]
    """Typed sentences about the input and the fit. Commands print them on stderr."""

    fills_cells = False
    """Whether `by_row` has the table's own columns with their gaps filled, and not new ones."""

    one_of_many = False
    """Set by `by` on each of many groups' results, which then skip checks that take longer than their fit."""

    def summary(self) -> Iterable[str | TextTable | Listing]:
        """What the command prints."""
        raise NotImplementedError

    def details(self) -> Iterable[str | TextTable]:
        """What the command adds to its summary with `--details`."""
        return ()

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`, with arrays left as arrays."""
        raise NotImplementedError

    def files(self) -> Mapping[str, Content]:
        """What the command writes with `-o`, by name, apart from the report."""
        raise NotImplementedError

    def by_row(self) -> Mapping[str, Mapping[str, Any]]:
        """For a job that takes `by`: each file that repeats the table, with the columns that it adds or fills."""
        raise NotImplementedError

    def view(self) -> "View | None":
        """The figures and tables of the report, if the job has one. Import it here: matplotlib is slow to load."""
        return None

    def write(
        self, directory: PathLike, inputs: Iterable[PathLike] = (), command: str = "", seed: int | None = None
    ) -> list[str]:
        """Write the result's files and its report into `directory`, as `-o` does, and return their names.

        The folder then holds this run: files of emstep's earlier runs go, and no others are touched. None of `inputs`
        is overwritten or removed. The report shows `command` and `seed`, to repeat the run. A report that fails costs
        nothing else: the last name is then a `NoReport` that says why.
        """
        return self.write_into(OutputFolder(directory, inputs), command, seed)[0]

    def write_into(self, folder: OutputFolder, command: str, seed: int | None) -> tuple[list[str], list[str]]:
        """`write`, returning also the names of the earlier files that were removed."""
        folder.write(files := self.files())
        return [*files, *self._write_report(folder, list(files), command, seed)], folder.remove_earlier()

    def _write_report(self, folder: OutputFolder, files: list[str], command: str, seed: int | None) -> list[str]:
        try:
            if command and type(self).view is not Result.view:
                load_without_help()
            if (view := self.view()) is None:
                return []
            from emstep.shell.report.page import report_page

            folder.write({REPORT_FILE: report_page(view, command, seed, files)})
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return [NoReport(f"The results are complete, but there is no report ({cause}).")]
        return [REPORT_FILE]

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """Draw one of the report's figures, on `ax` if given, and return the axes. docs/reports.md lists the kinds."""
        if (view := self.view()) is None:
            raise InputError("this result has no figures")
        return view.plot(kind, ax)

    def _repr_html_(self) -> str | None:
        view = self.view()
        return view.html() if view else None


class SavedResult(Result):
    """The result of a job that fits a model."""

    def model_text(self) -> str:
        raise NotImplementedError

    def save(self, path: PathLike) -> None:
        """Write the model file, which `emstep.load`, `emstep.predict` and `start` take."""
        write_files({Path(path): self.model_text()})
