"""Stopping a fit and going on later along exactly the same path."""

from typing import Any, Protocol

State = dict[str, Any]
"""Numbers, arrays and lists of them. Arrays may come back as lists."""


class Journal(Protocol):
    """Remembers each of a job's fits, which must begin in the same order every time the job runs."""

    def begin(self) -> State | None:
        """Turn to the next fit, and give its last recorded state if it has one."""

    def is_due(self) -> bool:
        """Whether it is time to record the fit in progress again."""

    def record(self, state: State) -> None: ...
