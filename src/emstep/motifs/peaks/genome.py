"""Stretches of a genome on disk: indexed FASTA or 2bit. Only what is asked for is read."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from emstep.data.opening import reading
from emstep.data.output import PathLike
from emstep.data.sequences import FOREIGN, LOWER_AS_UNKNOWN, Alphabet
from emstep.engine.values import Array
from emstep.errors import InputError

TWO_BIT_MARKS = b"\x43\x27\x41\x1a", b"\x1a\x41\x27\x43"
NEARBY = 20_000  # letters; stretches that start this close are read together, since a read costs about as much as these
LONGEST_READ = 1 << 20  # letters, which bounds the memory of one
SLOW_TO_INDEX = 1 << 28  # bytes


class Genome:
    """Chromosomes that can be sliced, by name."""

    def __init__(self, source: str, chromosomes: dict[str, Any], alphabet: Alphabet, mask_lower: bool) -> None:
        self.source, self.alphabet, self.mask_lower, self._chromosomes = source, alphabet, mask_lower, chromosomes
        self.lengths = {name: len(letters) for name, letters in chromosomes.items()}

    def name_for(self, name: str) -> str | None:
        """UCSC writes chr1 and chrM where Ensembl writes 1 and MT."""
        bare = name[3:] if name.lower().startswith("chr") else name
        bares = ("M", "MT", "Mt") if bare.upper() in ("M", "MT") else (bare,)
        spellings = [name, *(prefix + each for each in bares for prefix in ("", "chr", "Chr"))]
        return next((each for each in spellings if each in self.lengths), None)

    def codes(self, name: str, start: int, stop: int) -> Array:
        with reading(self.source):
            text = str(self._chromosomes[name][start:stop]).encode()
        text = text.translate(LOWER_AS_UNKNOWN) if self.mask_lower else text
        if len(text) != stop - start or FOREIGN in (codes := text.translate(self.alphabet.encoding)):
            raise InputError(
                f"{self.source} has other characters than bases in {name}:{start}-{stop}; "
                "if it is a genome, its .fai index is out of date: delete that"
            )
        return np.frombuffer(codes, np.uint8)

    def stretches(self, name: str, starts: Array, stops: Array) -> list[Array]:
        """In the order given."""
        order, parts = np.argsort(starts, kind="stable"), [np.empty(0, np.uint8)] * len(starts)
        is_far = (np.diff(starts[order]) > NEARBY) | (np.diff(starts[order] // LONGEST_READ) > 0)
        for group in np.split(order, np.flatnonzero(is_far) + 1):
            first = int(starts[group[0]])
            codes = self.codes(name, first, int(stops[group].max()))
            for k in group.tolist():
                parts[k] = codes[starts[k] - first : stops[k] - first].copy()
        return parts


@contextmanager
def open_genome(path: PathLike, alphabet: Alphabet, mask_lower: bool) -> Iterator[Genome]:
    """FASTA without an index gets one beside it, as samtools would write, or a temporary one if it cannot go there."""
    source = os.fspath(path)
    with ExitStack() as stack:
        with reading(source):
            file = stack.enter_context(open(source, "rb"))
            start = file.read(16)
            if start[:4] in TWO_BIT_MARKS:
                from Bio.SeqIO.TwoBitIO import TwoBitIterator

                file.seek(0)
                chromosomes = {record.id: record.seq for record in TwoBitIterator(file)}
            elif start.startswith(b">") or start[12:14] == b"BC":  # the second is bgzip's mark
                chromosomes = dict(_indexed_fasta(source, stack).items())
            else:
                advice = "; unpack it, or pack it with bgzip" if start.startswith(b"\x1f\x8b") else ""
                raise InputError(f"{source} is neither plain FASTA nor 2bit, so parts of it cannot be read{advice}")
        yield Genome(source, chromosomes, alphabet, mask_lower)


def _indexed_fasta(path: str, stack: ExitStack) -> Any:
    import pyfaidx

    index, indexes = f"{path}.fai", {}
    is_current = os.path.exists(index) and os.path.getmtime(index) >= os.path.getmtime(path)
    is_writable = os.access(index if os.path.exists(index) else os.path.dirname(os.path.abspath(path)), os.W_OK)
    if not is_current and not is_writable:
        folder = stack.enter_context(TemporaryDirectory(prefix="emstep-"))
        indexes = {key: os.path.join(folder, key) for key in ("indexname", "gzi_indexname")}
    if not is_current and os.path.getsize(path) > SLOW_TO_INDEX:
        logging.getLogger("emstep").info("Indexing %s, which takes about 10 s for each billion letters.", path)
    try:
        return stack.enter_context(pyfaidx.Fasta(path, as_raw=True, **indexes))
    except (pyfaidx.FastaIndexingError, ValueError) as error:
        raise InputError(f"cannot index {path}: {error}") from error
