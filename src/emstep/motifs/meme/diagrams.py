"""Where all the motifs fall in each sequence, for the summary of a MEME report."""

from bisect import bisect
from math import exp, inf
from typing import NamedTuple

import numpy as np

from emstep.motifs.discovery.results import Discovery
from emstep.motifs.model.background import plain_background
from emstep.motifs.model.chunks import lay_out
from emstep.motifs.model.shape import MotifShape
from emstep.motifs.model.sites import SitePicker
from emstep.motifs.scanning.scanner import Scanner
from emstep.motifs.search.evalue import log_product_p

DIAGRAM_THRESHOLD = 1e-4  # MEME's


class DiagramBlock(NamedTuple):
    start: int
    stop: int
    motif: int
    reverse: bool
    p_value: float


class Diagram(NamedTuple):
    p_value: float
    """Of the sequence's best matches to all the motifs together (Bailey & Gribskov 1998)."""
    blocks: list[DiagramBlock]
    """From left to right: the matches that no better one overlaps."""


def diagrams(found: Discovery) -> list[Diagram]:
    if not found.motifs:
        return []
    scanner = Scanner(found.motifs, found.background, DIAGRAM_THRESHOLD, found.both_strands)
    hits = scanner.scan([found.sequences])
    hits = hits.take(np.argsort(hits.p_value, kind="stable"))
    blocks: list[list[DiagramBlock]] = [[] for _ in found.sequences.names]
    columns = hits.sequence, hits.start, hits.stop, hits.motif, hits.reverse, hits.p_value
    for index, *fields in zip(*(column.tolist() for column in columns), strict=True):
        block, row = DiagramBlock(*fields), blocks[index]
        place = bisect(row, block)
        if all(other.stop < block.start or block.stop < other.start for other in row[max(place - 1, 0) : place + 1]):
            row.insert(place, block)
    return list(map(Diagram, _combined_p_values(found, scanner), blocks))


def _combined_p_values(found: Discovery, scanner: Scanner) -> list[float]:
    sequences, n_strands = found.sequences, 1 + found.both_strands
    chunks = lay_out(sequences, plain_background(scanner.background, ""))
    log_products = np.zeros(len(sequences))
    for motif, table in zip(found, scanner.tables, strict=True):
        matrix = scanner.background * np.exp2(table.points / table.scale + table.offset)
        best = SitePicker(MotifShape((motif.width,), n_strands=n_strands), matrix, np.ones(1), -inf, True).collect(
            chunks
        )
        n_windows = n_strands * (sequences.lengths[best.sequence] - motif.width + 1)
        p_values = np.clip(table.p_values(table.total(best.letters)), 1e-300, 1 - 1e-15)
        log_products[best.sequence] += np.log(-np.expm1(n_windows * np.log1p(-p_values)))
    return [exp(log_product_p(value, len(found))) for value in log_products.tolist()]
