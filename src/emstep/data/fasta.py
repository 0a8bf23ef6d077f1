"""Reading FASTA files, plain or compressed, in blocks: a line-by-line parser needs five times a chromosome's size."""

import re
from collections.abc import Iterator
from math import inf

from emstep.data.opening import opened_text, source_name
from emstep.data.output import PathLike
from emstep.data.sequences import BLOCK, WHITESPACE, Alphabet, Cleaner, Sequences, pack
from emstep.errors import InputError

PEAK_LINE = re.compile(r"^\S+\t\d+\t\d+\s", re.M)


def read_fasta(path: PathLike, alphabet: Alphabet | str | None = None, clean: Cleaner | None = None) -> Sequences:
    """Every record of a file, or of standard input for "-". A name is the first word of its header."""
    (sequences,) = stream_fasta(path, alphabet, inf, clean)
    return sequences


def stream_fasta(
    path: PathLike, alphabet: Alphabet | str | None, n_letters: float, clean: Cleaner | None = None
) -> Iterator[Sequences]:
    """Batches of whole records, each ending once it has `n_letters`. The first batch settles the alphabet."""
    source = source_name(path)
    names: list[str] = []
    offsets: list[int] = []
    text, n_records, has_letters = bytearray(), 0, False
    for header, letters in _pieces(path):
        if header is not None:
            if len(text) >= n_letters:
                batch = pack(names, text, [*offsets, len(text)], alphabet, source)
                alphabet, names, text, offsets, has_letters = batch.alphabet, [], bytearray(), [], True
                yield batch
            n_records += 1
            names.append((header.split(None, 1) or [f"sequence_{n_records}"])[0])
            offsets.append(len(text))
        elif not names and letters.strip():
            beginning = letters.strip().partition("\n")[0][:30]
            advice = "; save it as plain text (UTF-8)" if "\0" in letters else ""
            advice = (
                "; it looks like a list of peaks, which `emstep motifs` takes with --genome"
                if PEAK_LINE.search(letters[:5000])
                else advice
            )
            raise InputError(f"{source} is not FASTA: it begins with {beginning!r}, not with a '>name' line{advice}")
        encoded = letters.encode().translate(None, WHITESPACE)
        text += clean(encoded) if clean else encoded
    if not text and not has_letters:
        raise InputError(f"{source} has no sequence letters" if names else f"{source} is empty")
    yield pack(names, text, [*offsets, len(text)], alphabet, source)


def _pieces(path: PathLike) -> Iterator[tuple[str | None, str]]:
    """(header, letters) for each record, and (None, letters) where a record goes on in the next block."""
    with opened_text(path) as file:
        previous = "\n"
        while block := file.read(BLOCK):
            if block.startswith(">", block.rfind("\n") + 1):
                block += file.readline()
            continued, *records = ("\n" + block if previous == "\n" else block).split("\n>")
            previous = block[-1]
            yield None, continued
            for record in records:
                header, _, letters = record.partition("\n")
                yield header, letters
