"""`discover_motifs`: from what the user gives to a search, in memory or on Dask."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

from emstep.data.dask.bags import first_sequences, packed_partitions
from emstep.data.dask.workers import is_dask
from emstep.errors import InputError
from emstep.motifs.discovery.dask_corpus import discover_on_workers, sequences_through_file
from emstep.motifs.discovery.options import DEFAULT_TOL, MANY_SEQUENCES, TOL_FOR_MANY, MotifOptions
from emstep.motifs.discovery.results import Discovery
from emstep.motifs.discovery.rounds import discover
from emstep.motifs.formats.inputs import path_of, to_background, to_starts
from emstep.motifs.known.database import DEFAULT_DATABASE, database_notes, has_jaspar, to_database
from emstep.motifs.motif import default_strands
from emstep.motifs.peaks.inputs import job_input
from emstep.motifs.scanning.regions import on_genome
from emstep.shell.effort import Effort
from emstep.shell.given import held_names


def discover_motifs(
    sequences: Any,
    n_motifs: int | None = None,
    *,
    width: int | None = None,
    min_width: int | None = None,
    max_width: int | None = None,
    model: str = "zoops",
    alphabet: str | None = None,
    both_strands: bool | None = None,
    palindrome: bool = False,
    gap: int | tuple[int, int] | None = None,
    control: Any = None,
    genome: Any = None,
    window: int | None = None,
    mask_lower: bool = False,
    known: Any = None,
    background: Any = None,
    background_order: int | None = None,
    start: Any = None,
    rate: float | None = None,
    fixed: str | Iterable[str] = (),
    pseudocount: float | None = None,
    on_dask: bool = False,
    **effort: Any,
) -> Discovery:
    """Find `n_motifs` motifs, or without it all the significant ones (and the best one if none is).

    `sequences` and `control` are each a FASTA path, strings, Biopython records or a mapping from names to sequences.
    `sequences` may also be a Dask bag of them, and `on_dask` hands any others to the current Dask client.
    With `genome`, the path of a FASTA or 2bit file, `sequences` is a BED or narrowPeak file or its rows: `window`
    letters about each summit are searched, the control is drawn from the genome, and sites have its coordinates.
    `mask_lower` leaves out lower case. Each motif's `matches` are among the `known` ones (see `match_motifs`): by
    default JASPAR's for vertebrates, if the `jaspar` extra is installed.
    `model` is "zoops" (zero or one site in a sequence), "oops" (one), "anr" (any number) or "windows".
    `gap=(least, most)` seeks two blocks with a spacer of varying length; widths then count the blocks alone.
    `background` is "uniform", letter frequencies or a MEME background file; by default it is estimated.
    `start` is a consensus, a motif file or motifs. `fixed` holds "matrix", "rate", "gaps", "background" or "positions".
    `effort` takes `seed`, `n_jobs`, `n_init` and the other keywords that every job has (docs/api.md).

    The result is a sequence of motifs, each with a (width, letters) `matrix` and its `sites`.

    >>> import emstep, numpy as np
    >>> flanks = ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (40, 50))]
    >>> found = emstep.discover_motifs([text[:i] + "GAGCTAAGGA" + text[i:] for i, text in enumerate(flanks)])
    >>> found[0].consensus, found[0].n_sites, found[0].significant
    ('GAGCTAAGGA', 40, True)
    """
    if width is not None and (min_width is not None or max_width is not None):
        raise InputError("give one width, or a least and a greatest, but not both")
    if gap is not None and not isinstance(gap, Integral) and (not isinstance(gap, (tuple, list)) or len(gap) != 2):
        raise InputError(f"gap must be a length or a pair (least, most), not {gap!r}")
    if (running := Effort(**effort)).checkpoint is not None:
        raise InputError("motif discovery has no checkpoints")
    source, bag = path_of(sequences), sequences if is_dask(sequences) else None
    if bag is not None and (genome is not None or mask_lower):
        raise InputError("a Dask bag must hold the sequences as they are to be searched, without genome or mask_lower")
    database = None if known is None or (isinstance(known, str) and known == "none") else to_database(known)
    given = sequences if bag is None else first_sequences(bag)
    sequences, control, notes = job_input(given, control, alphabet, genome, window, mask_lower, running.seed)
    if database is not None:
        database.check_alphabet(sequences.alphabet.size, sequences.alphabet.name)
        notes += database_notes(database)
    both_strands = default_strands(sequences.alphabet, both_strands)
    options = MotifOptions(
        n_motifs=n_motifs,
        min_width=min_width if width is None else width,
        max_width=max_width if width is None else width,
        model=str(model).lower(),
        both_strands=both_strands,
        palindrome=palindrome,
        gap=gap if gap is None or isinstance(gap, (tuple, list)) else (gap, gap),
        background=to_background(background, sequences.alphabet, both_strands, background_order),
        background_order=background_order,
        control=control,
        starts=to_starts(start, sequences.alphabet),
        rate=rate,
        fixed=frozenset(name.strip() for names in held_names(fixed) for name in names.split(",")),
        pseudocount=pseudocount,
    )
    tol = TOL_FOR_MANY if bag is not None or len(sequences) >= MANY_SEQUENCES else DEFAULT_TOL
    with running.running([], {}, tol) as settings:
        if bag is not None:
            found = discover_on_workers(packed_partitions(bag, sequences.alphabet), options, settings)
        elif on_dask or running.on_dask:
            with sequences_through_file(sequences) as parts:
                found = discover_on_workers(parts, options, settings)
        else:
            found = discover(sequences, options, settings)
    names = DEFAULT_DATABASE if known is None and sequences.alphabet.name == "DNA" and has_jaspar() else database
    motifs = [replace(motif, known=names, both_strands=both_strands) for motif in found]
    if genome is not None:
        motifs = [replace(motif, sites=on_genome(motif.sites, sequences.lengths)[0]) for motif in motifs]
    return replace(found, motifs=motifs, source=source, steps=running.steps, input_notes=[*notes, *found.input_notes])
