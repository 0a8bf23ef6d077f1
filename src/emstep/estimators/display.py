"""How a fitted estimator shows itself in a notebook."""

from typing import Any

from emstep import report


class Displayed:
    """Goes before scikit-learn's base class, whose diagram is kept for an estimator that is not yet fitted."""

    def _view(self) -> "report.View":
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        if hasattr(self, "result_"):
            return {"text/plain": repr(self), "text/html": self._view().html()}
        return super()._repr_mimebundle_(**options)  # type: ignore[misc]

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")
