"""`emstep scan`: every match of known motifs."""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

import click
import numpy as np

from emstep import __version__
from emstep.data.sequences import Sequences
from emstep.data.tables import columns_writer
from emstep.engine.progress import ProgressBar
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.motifs.formats.inputs import to_background, to_batches
from emstep.motifs.formats.reading import read_motifs
from emstep.motifs.formats.writing import hit_columns, letter_line
from emstep.motifs.motif import Hits
from emstep.motifs.scanning.regions import on_genome
from emstep.motifs.scanning.scanner import PSEUDOCOUNT, THRESHOLD, Scanner
from emstep.shell.options import INPUT, check_output, output_option, threads_option, write_output
from emstep.shell.terminal import note, printable

FILE_NAME = "hits.tsv"
ROWS_AT_ONCE = 500_000


@click.command("scan")
@click.argument("motifs", type=click.Path(exists=True, dir_okay=False))
@click.argument("file", type=INPUT)
@click.option("--threshold", type=float, default=THRESHOLD, show_default=True, metavar="P", help="The largest p-value.")
@click.option("--motif", "chosen", multiple=True, metavar="NAME", help="Only this motif; may be repeated.")
@click.option("--background", metavar="uniform|FILE", help="[default: the motif file's, or else uniform]")
@click.option("--both-strands/--one-strand", default=None, help="[default: both for DNA]")
@click.option(
    "--pseudocount", type=float, default=PSEUDOCOUNT, show_default=True, metavar="N", help="For a whole column."
)
@click.option("--genomic", is_flag=True, help="Turn names such as chr1:100-200 into genome coordinates.")
@click.option("--stream", is_flag=True, help="Write matches as they are found: unsorted and without q-values.")
@threads_option
@output_option
def command(
    motifs: str,
    file: str,
    threshold: float,
    chosen: tuple[str, ...],
    background: str | None,
    both_strands: bool | None,
    pseudocount: float,
    genomic: bool,
    stream: bool,
    threads: int | None,
    output: Path | None,
) -> None:
    """Scan sequences (FASTA) for MOTIFS (MEME format, meme.xml or motifs.json). The columns are FIMO's."""
    check_output(output, [FILE_NAME], inputs := [motifs, file, background])
    known = read_motifs(motifs)
    if missing := set(chosen) - {name for motif in known for name in (motif.name, motif.alt_name)}:
        raise InputError(f"{motifs} has no motif named {min(missing)!r}")
    known = [motif for motif in known if not chosen or motif.name in chosen or motif.alt_name in chosen]
    scanner = Scanner(
        known, to_background(background, known[0].alphabet, False, 0), threshold, both_strands, pseudocount, threads
    )
    if weak := [motif.name for motif in scanner.out_of_reach]:
        note(
            f"No match can reach p <= {threshold:g} for {len(weak)} of {len(known)} motifs, "
            f"such as {weak[0]}; raise --threshold."
        )

    def write(sink: BinaryIO) -> None:
        with TemporaryDirectory() as folder:
            for k, hits in enumerate(_tables(scanner, file, genomic, stream)):
                columns_writer(hit_columns(hits), "\t", header=k == 0)(part := Path(folder, FILE_NAME))
                with part.open("rb") as rows:
                    shutil.copyfileobj(rows, sink)
        sink.write(_footer(scanner).encode())

    def write_file(path: Path) -> None:
        with path.open("wb") as sink:
            write(sink)

    if output:
        write_output(output, {FILE_NAME: write_file}, inputs)
    else:
        write(sys.stdout.buffer)


def _tables(scanner: Scanner, file: str, genomic: bool, stream: bool) -> Iterator[Hits]:
    """The output, in parts that are small enough to write at once."""
    lengths: list[Array] = []
    n_unplaced = 0

    def batches(bar: ProgressBar) -> Iterator[Sequences]:
        for batch in to_batches(file, scanner.alphabet):
            bar.show(f"scanning {batch.names[0]}")
            lengths.append(batch.lengths)
            yield batch

    with ProgressBar(not stream) as bar:
        results = scanner.stream(batches(bar), ROWS_AT_ONCE) if stream else [scanner.scan(batches(bar))]
    for hits in results:
        if genomic:
            hits, n_unplaced_here = on_genome(hits, lengths[-1] if stream else np.concatenate(lengths))
            n_unplaced = max(n_unplaced, n_unplaced_here)
        order = np.arange(len(hits)) if stream else np.argsort(hits.p_value, kind="stable")
        for first in range(0, max(len(hits), 1), ROWS_AT_ONCE):
            yield hits.take(order[first : first + ROWS_AT_ONCE])
    if n_unplaced:
        note(
            "Some names are not chrom:start-end with the sequence's length; "
            "their positions count from the sequence's start."
        )


def _footer(scanner: Scanner) -> str:
    strands = "both strands" if scanner.both_strands else "one strand"
    letters = letter_line(scanner.alphabet, scanner.background)
    return (
        f"\n# emstep {__version__} scan: p <= {scanner.threshold:g}, {strands}; "
        "positions count from 1 and include both ends\n"
        f"# background from {' '.join(printable(scanner.background_source).split())}: {letters}\n"
    )
