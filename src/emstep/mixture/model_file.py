"""Model files of mixtures. docs/formats.md gives the layout."""

from typing import Any, NamedTuple

from emstep.data.variables import Variables
from emstep.errors import InputError
from emstep.families.catalogue import family_fields, family_from
from emstep.families.family import read_probabilities
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.model import MixtureParams
from emstep.shell.model_file import model_text

KIND = "mixture"
IMPUTER_KIND = "imputer"


class StoredMixture(NamedTuple):
    mixture: FittedMixture
    variables: Variables
    named: bool
    """False if the data had no column names, so that columns are matched by position."""


def mixture_text(stored: StoredMixture, kind: str = KIND) -> str:
    mixture = stored.mixture
    fields = {
        **stored.variables.fields(),
        "named": stored.named,
        "family": family_fields(mixture.family),
        "parameters": mixture.params.by_name(mixture.family.export),
        "fixed": sorted(mixture.fixed),
        "log_likelihood": mixture.log_likelihood,
        "converged": mixture.converged,
        "n_rows": mixture.n_rows,
        "notes": mixture.notes,
    }
    return model_text(kind, fields)


def mixture_from(document: dict[str, Any]) -> StoredMixture:
    variables, parameters = Variables.from_fields(document), document["parameters"]
    family, k = family_from(document["family"], len(variables.columns)), len(parameters["weights"])
    if not k or not 0 < document["n_rows"] < float("inf"):
        raise InputError("it needs at least one component and one row")
    params = MixtureParams(read_probabilities("weights", parameters["weights"], (k,)), family.restore(parameters, k))
    mixture = FittedMixture(
        family=family,
        params=params,
        log_likelihood=float(document["log_likelihood"]),
        converged=bool(document["converged"]),
        n_rows=float(document["n_rows"]),
        fixed=frozenset(map(str, document["fixed"])),
        notes=tuple(map(str, document["notes"])),
    )
    return StoredMixture(mixture, variables, bool(document["named"]))


def imputer_from(document: dict[str, Any]) -> StoredMixture:
    stored = mixture_from(document)
    if stored.mixture.k != 1 or stored.mixture.family.name != "gaussian":
        raise InputError("an imputer is a single gaussian component")
    return stored
