"""Model files of hidden Markov models. docs/hmm.md gives the layout."""

from typing import Any, NamedTuple

from emstep.data.sequences import alphabet_named
from emstep.data.variables import Variables
from emstep.errors import InputError
from emstep.families.catalogue import family_fields, family_from
from emstep.hmm.covariates import CovariateParams, FittedCovariateHmm
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import restore_params
from emstep.hmm.formats.spikes import Limits
from emstep.hmm.letters import Letters
from emstep.latent.fitted import stored_fields
from emstep.latent.logit import LOG_ODDS, Logit
from emstep.shell.model_file import model_text

KIND = "hmm"


class StoredHmm(NamedTuple):
    hmm: FittedHmm
    variables: Variables
    named: bool
    """False if the data had no column names, so that columns are matched by position."""
    letters: Letters | None = None
    """For a model of biological sequences."""
    sequence: str | None = None
    """The column that told the sequences apart."""
    time: str | None = None
    """The column that put the rows in order."""
    limits: Limits = {}  # noqa: RUF012
    method: str | None = None
    """How to choose states, if not by the likeliest path."""


def hmm_text(stored: StoredHmm, **more: Any) -> str:
    hmm = stored.hmm
    fields = {
        **stored.variables.fields(),
        "named": stored.named,
        **letter_fields(stored.letters),
        "sequence": stored.sequence,
        **hmm.fields(),
    }
    optional = {"time": stored.time, "spike_limits": stored.limits, "method": stored.method}
    fields |= {name: value for name, value in optional.items() if value}
    return model_text(KIND, fields | more)


def letter_fields(letters: Letters | None) -> dict[str, Any]:
    return {"alphabet": letters.alphabet.name, "order": letters.order} if letters else {}


def hmm_from(document: dict[str, Any]) -> StoredHmm:
    variables, parameters = Variables.from_fields(document), document["parameters"]
    family = family_from(document["family"], len(variables.columns))
    letters = Letters(alphabet_named(document["alphabet"]), document["order"]) if "alphabet" in document else None
    if letters and family_fields(family) != family_fields(letters.family()):
        raise InputError(f"its categories are not those of {letters.alphabet.name} of order {letters.order}")
    hmm = FittedHmm(family, restore_params(family, len(parameters["start"]), parameters), **stored_fields(document))
    if hmm.roles.design:
        log_odds = Logit((hmm.k, hmm.k), hmm.roles.design).read(parameters[LOG_ODDS])
        params = CovariateParams(hmm.params.start, hmm.params.transitions, log_odds, hmm.params.emissions)
        hmm = FittedCovariateHmm(family, params, **stored_fields(document))
    limits = {
        variables.columns[variables.columns.index(name)]: (below and float(below), above and float(above))
        for name, (below, above) in document.get("spike_limits", {}).items()
    }
    sequence, time, method = (
        None if own is None else str(own) for own in (document["sequence"], *map(document.get, ["time", "method"]))
    )
    return StoredHmm(hmm, variables, bool(document["named"]), letters, sequence, time, limits, method)
