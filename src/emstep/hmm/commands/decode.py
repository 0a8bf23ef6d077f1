"""emstep hmm decode"""

from dataclasses import replace
from pathlib import Path

import click

from emstep.data.output import to_json
from emstep.errors import InputError
from emstep.hmm.commands.options import Inputs, input_options
from emstep.hmm.formats.model_file import KIND, StoredHmm, hmm_from
from emstep.hmm.formats.states import METHODS, VITERBI, Decoding
from emstep.hmm.formats.tracks import CHROMHMM, FASTA, Tracks, chromatin_tracks, table_tracks
from emstep.shell.model_file import read_model
from emstep.shell.options import json_option, output_option, threads_option, write_output
from emstep.shell.terminal import note, print_file


@click.command()
@click.argument("model", type=click.Path(exists=True, dir_okay=False))
@click.option(
    "--method",
    type=click.Choice(METHODS, False),
    default=VITERBI,
    show_default=True,
    help="The likeliest path; or each position's likeliest state, given all the data or (filtered) only the past.",
)
@click.option(
    "--positions/--segments",
    default=None,
    help="CSV with each position's state and probabilities, or BED [default: positions for a table].",
)
@threads_option
@json_option
@output_option
@input_options
def decode(
    model: str,
    method: str,
    positions: bool | None,
    threads: int | None,
    as_json: bool,
    output: Path | None,
    inputs: Inputs,
) -> None:
    """Find the hidden states of sequences, given the model.json of `emstep hmm fit`. States count from 1."""
    stored = read_model(model, {KIND: hmm_from})
    tracks = read_for(stored, inputs)
    positions = tracks.table is not None if positions is None else positions
    decoding = Decoding(stored.hmm, tracks, method, inputs.bin_size, threads)
    if as_json:
        with tracks.placed():
            document = {"log_likelihood": stored.hmm.score(tracks.series, threads), **decoding.fields(positions)}
        click.echo(to_json(document), nl=False)
    if output:
        write_output(output, decoding.files(positions), [model, *inputs.paths])
    elif not as_json:
        first, *others = [decoding.position_file()] if positions else decoding.segment_files().values()
        if others:
            raise InputError("each cell type gets its own BED file, so name a folder for them with -o")
        print_file(first)


def read_for(stored: StoredHmm, inputs: Inputs) -> Tracks:
    """The files, read as the model's own data were."""
    letters, variables = stored.letters, stored.variables
    if inputs.kind == FASTA and letters is None:
        raise InputError(f"{inputs.paths[0]} is FASTA, but the model is for columns: {', '.join(variables.columns)}")
    if letters is not None:
        if inputs.kind != FASTA:
            raise InputError(f"the model is for {letters.alphabet.name} sequences, and {inputs.paths[0]} is not FASTA")
        return inputs.letters(letters.alphabet, letters.order)
    if inputs.kind == CHROMHMM:
        if variables.labels or not stored.named:
            raise InputError("ChromHMM's files need a model whose columns are named marks with the values 0 and 1")
        return replace(chromatin_tracks(inputs.paths, variables.columns), variables=variables)
    table = inputs.table()
    if inputs.sequence is None and stored.sequence in table.names:
        note(f"Sequences are told apart by column {stored.sequence!r}, as in the fit.")
        inputs = replace(inputs, sequence=stored.sequence)
    return table_tracks(table, stored.variables.matched(table, stored.named), inputs.sequence)
