"""Finding motifs in sequences, and scanning for them."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={"discover_motifs": "api.discover_motifs", "scan_motifs": "api.scan_motifs"},
    commands={"motifs": "commands.motifs.command", "meme": "commands.meme.command", "scan": "commands.scan.command"},
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.motifs.api import discover_motifs as discover_motifs
    from emstep.motifs.api import scan_motifs as scan_motifs
