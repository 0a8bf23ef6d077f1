"""Minimal MEME format, and tables of sites."""

from collections.abc import Mapping
from math import floor
from typing import TYPE_CHECKING, Any

import numpy as np

from emstep.data.output import Content
from emstep.data.sequences import Alphabet
from emstep.engine.values import Array
from emstep.motifs.hits import Hits

if TYPE_CHECKING:
    from emstep.motifs.discovery.results import Discovery, FoundMotif


def tsv_writer(columns: Mapping[str, Any], header: bool = True) -> Content:
    from emstep.data.tables import columns_writer  # a tenth of a short run's time, which many runs never need

    return columns_writer(columns, "\t", header=header)


def hits_writer(hits: Hits, header: bool = True, numbered: bool = False) -> Content:
    """FIMO's columns, with the digits that mean something. `numbered` has each sequence's number for the q-value."""
    table = hits.columns() | {"score": hits.score.round(5), "p-value": _four_digits(hits.p_value)}
    if numbered:
        del table["q-value"]
    table |= {"sequence_number": hits.sequence + 1} if numbered else {"q-value": _four_digits(hits.q_value)}
    return tsv_writer(table, header)


def bed_writer(hits: Hits) -> Content:
    """BED6, whose score is -10 log10 of the p-value."""
    columns = hits.columns()
    bed = {
        "chrom": columns["sequence_name"],
        "start": hits.start - 1,
        "end": hits.stop,
        "name": columns["motif_id"],
        "score": np.rint(-10 * np.log10(np.maximum(hits.p_value, 1e-100))).astype(int),
        "strand": columns["strand"],
    }
    return tsv_writer(bed, header=False)


def _four_digits(values: Array) -> Array:
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.4g}") for value in distinct.tolist()])[which]


def scientific(log10: float, exponent_digits: int = 1) -> str:
    """A number that may be too small for a float, such as 3.0e-685."""
    exponent = floor(log10)
    mantissa = round(10 ** (log10 - exponent), 1)
    if mantissa >= 10:
        mantissa, exponent = 1.0, exponent + 1
    return f"{mantissa:.1f}e{exponent:+0{exponent_digits + 1}d}"


def letter_line(alphabet: Alphabet, frequencies: Array) -> str:
    return " ".join(f"{letter} {value:.5g}" for letter, value in zip(alphabet.letters, frequencies, strict=True))


def probability_block(motif: "FoundMotif") -> str:
    evalue = scientific(motif.log10_evalue, 3)
    sizes = f"alength= {motif.alphabet.size} w= {motif.width} nsites= {motif.n_sites}"
    title = f"letter-probability matrix: {sizes} E= {evalue}"
    return "\n".join([title, *(" " + "  ".join(f"{value:.6f}" for value in row) for row in motif.matrix)])


def minimal_meme(found: "Discovery") -> str:
    """With every optional field and a closing blank line, which some readers need."""
    alphabet = found.sequences.alphabet
    parts = ["MEME version 4", f"ALPHABET= {alphabet.letters}"]
    parts += [f"strands: {'+ -' if found.both_strands else '+'}"] * alphabet.nucleic
    parts += [f"Background letter frequencies\n{letter_line(alphabet, found.background.letters)}"]
    parts += [f"MOTIF {motif.name} {motif.alt_name}\n{probability_block(motif)}" for motif in found]
    return "\n\n".join(parts) + "\n\n"
