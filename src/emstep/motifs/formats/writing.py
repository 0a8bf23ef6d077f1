"""Discovery's and scanning's own outputs: minimal MEME format, JSON, and tables of sites."""

from typing import Any

import numpy as np

from emstep.data.output import Content
from emstep.data.sequences import Alphabet
from emstep.data.tables import columns_writer
from emstep.engine.values import Array
from emstep.motifs.discovery.results import Discovery, FoundMotif, scientific
from emstep.motifs.motif import Hits
from emstep.motifs.scanning.regions import on_genome
from emstep.shell.model_file import model_text

FILE_NAMES = "motifs.meme", "motifs.json", "sites.tsv", "sites.bed"


def result_files(found: Discovery) -> dict[str, Content]:
    sites = found.sites
    table = hit_columns(sites) | {"sequence_number": sites.sequence + 1}
    del table["q-value"]
    placed = on_genome(sites, found.sequences.lengths)[0].columns()
    bed = {
        "chrom": placed["sequence_name"],
        "start": placed["start"] - 1,
        "end": placed["stop"],
        "name": placed["motif_id"],
        "score": np.minimum(np.rint(-10 * np.log10(np.maximum(sites.p_value, 1e-100))), 1000).astype(int),
        "strand": placed["strand"],
    }
    contents = (
        minimal_meme(found),
        json_text(found),
        columns_writer(table, "\t"),
        columns_writer(bed, "\t", header=False),
    )
    return dict(zip(FILE_NAMES, contents, strict=True))


def hit_columns(hits: Hits) -> dict[str, Array]:
    """FIMO's columns, with the digits that mean something."""
    rounded = {
        "score": hits.score.round(5),
        "p-value": _four_digits(hits.p_value),
        "q-value": _four_digits(hits.q_value),
    }
    return hits.columns() | rounded


def _four_digits(values: Array) -> Array:
    distinct, which = np.unique(values, return_inverse=True)
    return np.array([float(f"{value:.4g}") for value in distinct.tolist()])[which]


def letter_line(alphabet: Alphabet, frequencies: Array) -> str:
    return " ".join(f"{letter} {value:.5g}" for letter, value in zip(alphabet.letters, frequencies, strict=True))


def probability_block(motif: FoundMotif) -> str:
    evalue = scientific(motif.log10_evalue, 3)
    sizes = f"alength= {motif.alphabet.size} w= {motif.width} nsites= {motif.n_sites}"
    title = f"letter-probability matrix: {sizes} E= {evalue}"
    return "\n".join([title, *(" " + "  ".join(f"{value:.6f}" for value in row) for row in motif.matrix)])


def minimal_meme(found: Discovery) -> str:
    """With every optional field and a closing blank line, which some readers need."""
    alphabet = found.sequences.alphabet
    parts = ["MEME version 4", f"ALPHABET= {alphabet.letters}"]
    parts += [f"strands: {'+ -' if found.both_strands else '+'}"] * alphabet.nucleic
    parts += [f"Background letter frequencies\n{letter_line(alphabet, found.background.letters)}"]
    parts += [f"MOTIF {motif.name} {motif.alt_name}\n{probability_block(motif)}" for motif in found]
    return "\n\n".join(parts) + "\n\n"


def json_text(found: Discovery, **more: Any) -> str:
    background = found.background
    fields = {
        "alphabet": found.sequences.alphabet.name,
        "letters": found.sequences.alphabet.letters,
        "n_sequences": len(found.sequences),
        "n_letters": found.sequences.offsets[-1],
        "model": found.model,
        "both_strands": found.both_strands,
        "background": {
            "source": background.source,
            "order": background.order,
            "letters": background.letters,
            "local_weight": background.local_weight,
        },
        "stopped": found.stopped,
        "motifs": [_motif_fields(motif) for motif in found],
    }
    return model_text("motifs", fields | more)


def _motif_fields(motif: FoundMotif) -> dict[str, Any]:
    spacer, sites, params = motif.spacer, motif.sites, motif.fit.params
    return {
        "name": motif.name,
        "alt_name": motif.alt_name,
        "consensus": motif.consensus,
        "width": motif.width,
        "n_sites": motif.n_sites,
        "significant": motif.significant,
        "log10_p_value": motif.log10_p_value,
        "test": motif.test,
        "repeat": motif.repeat,
        "log10_evalue": motif.log10_evalue,
        "log_likelihood_ratio": motif.log_likelihood_ratio,
        "log_likelihood": motif.fit.log_likelihood,
        "converged": motif.fit.converged,
        "rate": params.rate,
        "fitted_background": params.background,
        "gap": spacer
        and {"after": spacer.after, "lengths": list(spacer.lengths), "probabilities": spacer.probabilities},
        "matrix": motif.matrix,
        "sites": {
            "sequence_number": sites.sequence + 1,
            "start": sites.start,
            "stop": sites.stop,
            "reverse": sites.reverse,
        },
    }
