"""Yes/no columns."""

from typing import Self

from emstep.families.binomial import Binomial
from emstep.families.columns import Labels, NamedColumns
from emstep.families.support import Support


class Bernoulli(Binomial):
    """Columns of 1 and 0, or of two words, independent within a component.

    The parameter is `probabilities`, (k, columns).

    >>> from emstep import Mixture
    >>> Mixture(Bernoulli()).fit([["yes"], ["no"], ["yes"], ["yes"]]).probabilities_
    array([[0.75]])
    """

    support = Support("is neither 0 nor 1", 0, 1, whole=True)
    needs_trials = False

    def __init__(self) -> None:
        super().__init__(trials=1)

    def with_labels(self, columns: NamedColumns) -> tuple[Self, Labels]:
        return self, {name: columns.no_and_yes(name) for name in columns.names if not columns.holds_numbers(name)}
