"""Model files of mixtures. docs/formats.md gives the layout."""

from typing import Any, NamedTuple

from emstep.data.variables import Variables
from emstep.errors import InputError
from emstep.families.catalogue import family_from
from emstep.families.parameters import read_array, read_probabilities
from emstep.latent.fitted import stored_fields
from emstep.latent.logit import LOG_ODDS, Logit
from emstep.mixture.fitted import FittedMixture
from emstep.mixture.guided import GuidedParams
from emstep.mixture.model import MixtureParams, count_parameters
from emstep.mixture.noise import Noise
from emstep.shell.model_file import model_text

KIND = "mixture"
IMPUTER_KIND = "imputer"


class StoredMixture(NamedTuple):
    mixture: FittedMixture
    variables: Variables
    named: bool
    """False if the data had no column names, so that columns are matched by position."""


def mixture_text(stored: StoredMixture, kind: str = KIND, **more: Any) -> str:
    return model_text(kind, {**stored.variables.fields(), "named": stored.named, **stored.mixture.fields(), **more})


def mixture_from(document: dict[str, Any]) -> StoredMixture:
    variables, parameters = Variables.from_fields(document), document["parameters"]
    family, k = family_from(document["family"], len(variables.columns)), len(parameters["weights"])
    if not k or not 0 < document["n_rows"] < float("inf"):
        raise InputError("it needs at least one component and one row")
    counted = {"n_parameters": count_parameters(family, k, frozenset(document["fixed"]))}  # 0.2.0's files lack it
    fields, widths = stored_fields(counted | document), document.get("noise_log_widths")
    noise = None if widths is None else Noise(read_array("noise_log_widths", widths, (family.n_columns,)))
    given = [*parameters["weights"], *([parameters["noise"]] if noise else [])]
    shares, components = read_probabilities("weights", given, (len(given),)), family.restore(parameters, k)
    design = fields["roles"].design
    log_odds = design and Logit(shares.shape, design).read(parameters[LOG_ODDS])
    params = GuidedParams(shares, log_odds, components) if design or noise else MixtureParams(shares, components)
    mixture = FittedMixture(family, params, noise=noise, **fields)
    return StoredMixture(mixture, variables, bool(document["named"]))


def imputer_from(document: dict[str, Any]) -> StoredMixture:
    stored = mixture_from(document)
    if stored.mixture.k != 1 or not stored.mixture.family.plain_normal:
        raise InputError("an imputer is a single gaussian component")
    return stored
