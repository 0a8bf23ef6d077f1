"""What a fitted mixture and a fitted hidden Markov model have in common, in memory and in a model file."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import log
from typing import Any, NamedTuple, Self

from emstep.diagnostics import Degenerate, Diagnostic, NotIdentified, restored
from emstep.engine import Fit, StandardErrors
from emstep.families import Family
from emstep.families.catalogue import family_fields
from emstep.latent.model import LatentModel
from emstep.latent.roles import NO_ROLES, Roles

KINDS_IN_0_2 = {"Degenerate fit": "degenerate", "Not identified": "not_identified", "Ridge prior": "ridge"}
"""Files of release 0.2.0 have only the text of their notes, each of which begins with one of these and a colon."""


class Candidate(NamedTuple):
    """One of the models that a search tried."""

    k: int
    covariance: str | None
    log_likelihood: float
    n_parameters: int
    bic: float
    icl: float | None
    """Worked out only when it is the criterion."""
    usable: bool
    """False for a failed, degenerate or unidentified fit, which is never chosen over a sound one."""
    family: str = ""
    failure: str | None = None
    """Why it could not be fitted, or could not be chosen."""
    score: float | None = None
    """What the default choice of clusters goes by."""


@dataclass(frozen=True)
class FittedModel:
    """A family, its fitted parameters, and how the fit went."""

    family: Family
    params: Any
    log_likelihood: float = float("nan")
    converged: bool = False
    n_rows: float = 0
    """The total weight of the rows that it was fitted to."""
    n_parameters: int = 0
    fixed: frozenset[str] = frozenset()
    notes: tuple[Diagnostic, ...] = ()
    """What a user must know before relying on it."""
    fit: Fit | None = field(default=None, repr=False)
    """None for a model that was read from a file or set by hand."""
    candidates: tuple[Candidate, ...] = field(default=(), repr=False)
    """If a search chose it, all that were tried."""
    roles: Roles = NO_ROLES

    @classmethod
    def of(cls, model: LatentModel, fit: Fit) -> Self:
        notes: list[Diagnostic] = []
        if fit.collapsed:
            advice = f"Try fewer {model.noun}s or a simpler {model.simpler}."
            notes.append(Degenerate(f"Degenerate fit: {fit.collapsed}. {advice}"))
        if known := model.what_is_identified(fit.params):
            notes.append(
                NotIdentified(
                    f"Not identified: the model has {model.n_parameters} free parameters, but such data determine at "
                    f"most {model.family.n_distinguishable():.0f}, so other values fit equally well. "
                    f"What is identified is {known}."
                )
            )
        size = model.n_rows, model.n_parameters
        return cls(model.family, fit.params, fit.log_likelihood, fit.converged, *size, model.fixed, (*notes,), fit)

    @property
    def k(self) -> int:
        return len(self.params[0])

    @property
    def bic(self) -> float:
        return self.n_parameters * log(self.n_rows) - 2 * self.log_likelihood

    @property
    def identified(self) -> bool:
        """False if the model has more parameters than such data can ever determine."""
        return not any(isinstance(note, NotIdentified) for note in self.notes)

    @property
    def usable(self) -> bool:
        """Neither degenerate nor unidentified."""
        return not any(isinstance(note, (Degenerate, NotIdentified)) for note in self.notes)

    def errors_as_shown(self, found: StandardErrors) -> StandardErrors:
        """On the scale on which the family shows its parameters."""
        own = {found.errors._fields[-1]: self.family.errors_as_shown(self.params[-1], found.errors[-1])}
        return replace(found, errors=found.errors._replace(**own))

    def by_name(self) -> dict[str, Any]:
        """The parameters, in the shapes that `start=` takes."""
        return self.params.by_name(self.family.export)

    def fields(self) -> dict[str, Any]:
        """For a model file. `stored_fields` reads back all but the family and the parameters."""
        return {
            **self.roles.fields(),
            "family": family_fields(self.family),
            "parameters": self.by_name(),
            "fixed": sorted(self.fixed),
            "log_likelihood": self.log_likelihood,
            "converged": self.converged,
            "n_rows": self.n_rows,
            "n_parameters": self.n_parameters,
            "notes": self.notes,
            "note_kinds": [getattr(note, "kind", "diagnostic") for note in self.notes],
        }


def stored_fields(document: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords of a `FittedModel` that a model file holds, other than its family and parameters."""
    texts = list(map(str, document["notes"]))
    kinds = document.get("note_kinds") or [KINDS_IN_0_2.get(text.partition(":")[0], "") for text in texts]
    return {
        "log_likelihood": float("nan" if document["log_likelihood"] is None else document["log_likelihood"]),
        "roles": Roles.from_fields(document),
        "converged": bool(document["converged"]),
        "n_rows": document["n_rows"] + 0,
        "n_parameters": int(document["n_parameters"]),
        "fixed": frozenset(map(str, document["fixed"])),
        "notes": tuple(restored(kind, text) for kind, text in zip(kinds, texts, strict=True)),
    }
