"""How a result is drawn, and how it shows itself in a notebook."""

from typing import Any

from emstep.shell import report


class Shown:
    def _view(self) -> "report.View":
        raise NotImplementedError

    def plot(self, kind: str | None = None, *, ax: Any = None) -> Any:
        """Draw one of the report's figures and return the matplotlib axes. docs/reports.md lists the kinds."""
        return self._view().plot(kind, ax)

    def _repr_html_(self) -> str:
        return self._view().html()
