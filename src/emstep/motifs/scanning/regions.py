"""Genome coordinates from sequence names such as chr1:100-120."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emstep.engine.values import Array
from emstep.motifs.hits import Hits

REGION = re.compile(r"(?:.*::)?(.+):(\d[\d,]{0,17})-(\d[\d,]{0,17})(?:\(([-+.]?)\))?")


class Region(NamedTuple):
    chromosome: str
    before: int
    """The letters of the chromosome before the sequence."""
    reverse: bool


def region_of(name: str, length: int) -> Region | None:
    """bedtools counts starts from 0 and samtools from 1. The length tells which, or that the name is neither."""
    if match := REGION.fullmatch(name):
        start, end = (int(number.replace(",", "")) for number in match.group(2, 3))
        if end - start in (length, length - 1) and end >= length:
            return Region(match[1], end - length, match[4] == "-")
    return None


def on_genome(hits: Hits, lengths: Array) -> tuple[Hits, int]:
    """The hits in genome coordinates, and the number of sequences whose names gave none and were left as they are."""
    regions = [region_of(name, length) for name, length in zip(hits.sequence_names, lengths.tolist(), strict=True)]
    names, before, flipped = zip(
        *(region or Region(name, 0, False) for region, name in zip(regions, hits.sequence_names, strict=True)),
        strict=True,
    )
    shift, flip, ends = np.array(before)[hits.sequence], np.array(flipped)[hits.sequence], lengths[hits.sequence] + 1
    start, stop = np.where(flip, ends - hits.stop, hits.start), np.where(flip, ends - hits.start, hits.stop)
    moved = replace(hits, sequence_names=names, start=shift + start, stop=shift + stop, reverse=hits.reverse ^ flip)
    return moved, regions.count(None)
