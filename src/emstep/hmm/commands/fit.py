"""emstep hmm fit"""

from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple

import click
import numpy as np

from emstep.data.output import to_json
from emstep.data.sequences import ALPHABETS
from emstep.errors import InputError
from emstep.families import Bernoulli, Family, Gaussian
from emstep.hmm.commands.decode import read_for
from emstep.hmm.commands.options import Inputs, input_options
from emstep.hmm.dask_series import series_through_file
from emstep.hmm.fitted import FittedHmm
from emstep.hmm.fitting import fit_series, select_states
from emstep.hmm.formats.model_file import KIND, StoredHmm, hmm_from, hmm_text, letter_fields
from emstep.hmm.formats.states import SEGMENTS_FILE, STATES_FILE, VITERBI, Decoding
from emstep.hmm.formats.tracks import FASTA, TABLE, Tracks, chromatin_tracks, table_tracks
from emstep.hmm.mixed_emissions import MOST_PARTS, GaussianMixtures
from emstep.hmm.model import HmmParams, HmmPriors
from emstep.hmm.series import RemoteSeries, Series
from emstep.latent.family_choice import FamilyChoice, choose_family
from emstep.shell import report
from emstep.shell.family_options import Counts, check_same_columns, family_options, is_model_file, read_start
from emstep.shell.model_file import read_model
from emstep.shell.options import MODEL_FILE, Fitting, check_output, fitting_options, write_output
from emstep.shell.reporting import write_report
from emstep.shell.scaling import checkpoint_option, dask_options
from emstep.shell.summary import (
    model_fields,
    notes_of,
    say_columns,
    say_left_out,
    say_model,
)
from emstep.shell.table_options import columns_option
from emstep.shell.terminal import note, say, say_table

MOST_STATES_SHOWN = 30


class Emissions(NamedTuple):
    """The options that say what the states emit."""

    columns: list[str] | None = None
    choice: FamilyChoice = FamilyChoice()
    mix: int | None = None
    order: int | None = None
    alphabet: str | None = None


@click.command()
@click.option(
    "-k", "counts", type=Counts(), metavar="N|A-B", help="States, or a range to choose from [default: search]."
)
@columns_option
@family_options
@click.option(
    "--mix", type=click.IntRange(1, MOST_PARTS), metavar="N", help="Let each state emit a mixture of N normals."
)
@click.option("--order", type=click.IntRange(0, 1), help="1 lets a letter depend on the one before it.")
@click.option("--alphabet", type=click.Choice(list(ALPHABETS), False), help="Of a FASTA file [default: detected].")
@click.option("--pseudocount", type=float, default=0.0, metavar="X", help="Added to each count behind a probability.")
@click.option("--errors", "with_errors", is_flag=True, help="Add standard errors.")
@dask_options
@fitting_options
@checkpoint_option
@input_options
def fit(
    counts: list[int] | None,
    pseudocount: float,
    with_errors: bool,
    on_dask: bool,
    fitting: Fitting,
    inputs: Inputs,
    **emissions: Any,
) -> None:
    """Fit a hidden Markov model to FASTA files, a table, or ChromHMM's binarised files (or their folder).

    Without -k, the number of states is chosen by BIC. --tol is per row. -o writes the model and its Viterbi path.
    """
    sources = [*inputs.paths, *fitting.start]
    check_output(fitting.output, [MODEL_FILE, SEGMENTS_FILE, STATES_FILE], sources)
    origins = [entry for entry in fitting.start if is_model_file(entry)]
    left_out: Mapping[str, str] = {}
    if origins and Emissions(**emissions) == Emissions():
        stored = read_model(origins[-1], {KIND: hmm_from})
        family, tracks = stored.hmm.family, read_for(stored, inputs)
    else:
        family, tracks, left_out = _read(inputs, Emissions(**emissions))
    with tracks.placed():
        with series_through_file(tracks.series) if on_dask else nullcontext(tracks.series) as series:
            hmm = _fit(family, tracks, series, counts, HmmPriors.flat(pseudocount), fitting)
        errors = hmm.standard_errors(tracks.series, fitting.threads) if with_errors else None
    if fitting.as_json:
        own = {"n_rows": hmm.n_rows, "n_sequences": len(tracks.names), **letter_fields(tracks.letters)}
        own |= {"candidates": hmm.candidates} if hmm.candidates else {}
        click.echo(to_json(model_fields(hmm, tracks.variables, errors, fitting, left_out) | own), nl=False)
        say_left_out(left_out, fitting)
    else:
        _say_data(tracks, hmm.family)
        say_left_out(left_out, fitting)
        _say_candidates(hmm)
        lines_of = partial(
            HmmParams.lines, family=hmm.family, columns=tracks.variables.columns, most_moves=MOST_STATES_SHOWN
        )
        say_model(hmm, "state", lines_of, errors, fitting)
    for text in notes_of(hmm, errors):
        note(text)
    if fitting.output:
        named = tracks.table is None or tracks.table.has_header
        model = hmm_text(StoredHmm(hmm, tracks.variables, named, tracks.letters, tracks.sequence_column))
        decoding = Decoding(hmm, tracks, VITERBI, inputs.bin_size, fitting.threads)
        write_output(fitting.output, {MODEL_FILE: model, **decoding.files(tracks.table is not None)}, sources)
        write_report(
            fitting.output,
            fitting.seed,
            sources,
            lambda: report.HmmView(hmm, tracks.variables, tracks, decoding.path, inputs.bin_size, errors, left_out),
        )


def _read(inputs: Inputs, emissions: Emissions) -> tuple[Family, Tracks, Mapping[str, str]]:
    columns, choice, mix, order, alphabet = emissions
    if inputs.kind != FASTA:
        inputs.refuse(order=order, alphabet=alphabet)
    if inputs.kind == TABLE:
        table = inputs.table()
        choice = FamilyChoice((Gaussian.name,), choice.covariance) if mix and not choice.families else choice
        family, variables, left_out = choose_family(
            table, columns, choice, [inputs.sequence] if inputs.sequence else []
        )
        if mix and type(family) is not Gaussian:
            raise InputError("--mix goes with the gaussian family alone")
        family = GaussianMixtures(mix, **family.options()) if mix else family
        return family, table_tracks(table, variables, inputs.sequence), left_out
    if inputs.kind == FASTA:
        inputs.refuse(columns=columns)
        tracks = inputs.letters(alphabet, order or 0)
    else:
        tracks = chromatin_tracks(inputs.paths, columns)
    family = tracks.letters.family() if tracks.letters else Bernoulli()
    other = {name.strip().lower() for name in choice.families} - {family.name}
    inputs.refuse(family=other, covariance=choice.covariance, trials=choice.trials, mix=mix)
    if tracks.letters and tracks.n_missing() == tracks.n_rows:
        raise InputError(f"{tracks.source} has nothing to fit: it holds no {'pair of ' * bool(order)}known letters")
    return family, tracks, {}


def _fit(
    family: Family,
    tracks: Tracks,
    series: Series | RemoteSeries,
    counts: list[int] | None,
    priors: HmmPriors,
    fitting: Fitting,
) -> FittedHmm:
    settings, start = fitting.settings(), read_start(fitting.start, lambda path: _values_in(path, tracks))
    if counts is None and "start" in start:
        counts = [np.size(start["start"])]
    if counts is not None and len(counts) == 1:
        fixed = [name.strip().lower() for name in fitting.fix]
        return fit_series(
            family,
            counts[0],
            series,
            start=start,
            fixed=fixed,
            priors=priors,
            tol=fitting.tol,
            settings=settings,
        )
    if start or fitting.fix or fitting.trace:
        raise InputError("--start, --fix and --trace need one model: give -k N")
    return select_states(family, counts, series, priors, fitting.tol, settings)


def _values_in(path: str, tracks: Tracks) -> dict[str, Any]:
    stored = read_model(path, {KIND: hmm_from})
    check_same_columns(path, stored.variables, stored.named, tracks.variables)
    return stored.hmm.params.by_name(stored.hmm.family.export)


def _say_data(tracks: Tracks, family: Family) -> None:
    n_missing, n_sequences = tracks.n_missing(), len(tracks.names)
    unit = f"{tracks.letters.alphabet.name} letter" if tracks.letters else tracks.unit
    holes = f", {n_missing} {'letters' if tracks.letters else 'cells'} missing" if n_missing else ""
    say(f"{tracks.source}: {tracks.n_rows} {unit}s in {n_sequences} sequence{'s' * (n_sequences > 1)}{holes}")
    if not tracks.letters:
        say_columns(family, tracks.variables)


def _say_candidates(hmm: FittedHmm) -> None:
    if hmm.candidates:
        say()
        rows = [[c.k, f"{c.log_likelihood:.2f}", f"{c.bic:.2f}" if c.usable else "degenerate"] for c in hmm.candidates]
        say_table(["states", "log-likelihood", "BIC"], rows)
