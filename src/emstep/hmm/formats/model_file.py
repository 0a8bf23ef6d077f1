"""Model files of hidden Markov models. docs/hmm.md gives the layout."""

from typing import Any, NamedTuple

from emstep.data.sequences import alphabet_named
from emstep.data.variables import Variables
from emstep.errors import InputError
from emstep.families import Family
from emstep.families.catalogue import family_fields, family_from
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import restore_params
from emstep.hmm.letters import Letters
from emstep.hmm.mixed_emissions import GaussianMixtures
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


def hmm_text(stored: StoredHmm, **more: Any) -> str:
    hmm = stored.hmm
    fields = {
        **stored.variables.fields(),
        "named": stored.named,
        **letter_fields(stored.letters),
        "sequence": stored.sequence,
        "family": family_fields(hmm.family),
        "parameters": hmm.params.by_name(hmm.family.export),
        "fixed": sorted(hmm.fixed),
        "log_likelihood": hmm.log_likelihood,
        "converged": hmm.converged,
        "n_rows": hmm.n_rows,
        "n_parameters": hmm.n_parameters,
        "notes": hmm.notes,
    }
    return model_text(KIND, fields | more)


def letter_fields(letters: Letters | None) -> dict[str, Any]:
    return {"alphabet": letters.alphabet.name, "order": letters.order} if letters else {}


def hmm_from(document: dict[str, Any]) -> StoredHmm:
    variables, parameters = Variables.from_fields(document), document["parameters"]
    family = emissions_from(document["family"], len(variables.columns))
    letters = Letters(alphabet_named(document["alphabet"]), document["order"]) if "alphabet" in document else None
    if letters and family_fields(family) != family_fields(letters.family()):
        raise InputError(f"its categories are not those of {letters.alphabet.name} of order {letters.order}")
    hmm = FittedHmm(
        family=family,
        params=restore_params(family, len(parameters["start"]), parameters),
        log_likelihood=float("nan" if document["log_likelihood"] is None else document["log_likelihood"]),
        converged=bool(document["converged"]),
        n_rows=int(document["n_rows"]),
        n_parameters=int(document["n_parameters"]),
        fixed=frozenset(map(str, document["fixed"])),
        notes=tuple(map(str, document["notes"])),
    )
    return StoredHmm(hmm, variables, bool(document["named"]), letters, document["sequence"])


def emissions_from(fields: dict[str, Any], n_columns: int) -> Family:
    if fields["name"] != GaussianMixtures.name:
        return family_from(fields, n_columns)
    return GaussianMixtures(**{key: value for key, value in fields.items() if key != "name"}).with_columns(n_columns)
