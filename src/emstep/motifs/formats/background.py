"""Reading MEME's background files."""

import os
import re

import numpy as np

from emstep.data.opening import whole_text
from emstep.data.output import PathLike
from emstep.data.sequences import Alphabet
from emstep.engine.values import Array
from emstep.errors import InputError
from emstep.motifs.formats.matrices import NUMBER
from emstep.motifs.model.background import Background, background_from_words, check_order


def read_background(path: PathLike, alphabet: Alphabet, both_strands: bool, order: int | None = None) -> Background:
    """Lines of a word and its frequency, for all words up to some length. `order` is the most that is read."""
    tables: dict[int, Array] = {}
    for number, line in enumerate(whole_text(path).split("\n"), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        codes = tuple(words[0].encode().translate(alphabet.encoding))
        if (
            len(words) != 2
            or max(codes) >= alphabet.size
            or not re.fullmatch(NUMBER, words[1])
            or not 0 < float(words[1]) < np.inf
        ):
            raise InputError(
                f"{path}, line {number}: expected a {alphabet.name} word and its frequency, not {line[:60]!r}"
            )
        if order is None or len(codes) <= order + 1:
            if len(codes) not in tables:
                check_order(len(codes) - 1, alphabet)
                tables[len(codes)] = np.zeros((alphabet.size,) * len(codes))
            tables[len(codes)][codes] = float(words[1])
    lengths = range(1, max(tables, default=1) + 1)
    for length in lengths:
        if length not in tables or not tables[length].all():
            missing = np.argwhere(tables[length] == 0)[0] if length in tables else np.zeros(length)
            raise InputError(f"{path} gives no frequency for {alphabet.decode(missing)}")
    return background_from_words([tables[length] for length in lengths], both_strands, os.fspath(path))
