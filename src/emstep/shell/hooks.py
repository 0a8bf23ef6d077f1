"""Refusing a subclass that overrides a step of scikit-learn's or hmmlearn's loop, which emstep would never call."""

from typing import Any


def refuse_overrides(estimator: Any, hooks: frozenset[str], peer: str) -> None:
    """`hooks` are the names of the `peer` library's steps."""
    theirs = (kind for kind in type(estimator).__mro__ if not kind.__module__.startswith(("emstep.", "sklearn.")))
    for owner in (estimator, *theirs):
        if overridden := sorted(hooks.intersection(vars(owner))):
            raise NotImplementedError(
                f"{type(estimator).__name__} overrides {peer}'s {', '.join(overridden)}, which emstep never calls. "
                'To change a step, write a family: see "Adding a family" (docs/adding-a-family.md)'
            )
