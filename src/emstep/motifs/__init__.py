"""Finding motifs in sequences and peaks, naming them, and scanning for them."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={
        "discover_motifs": "discovery.api.discover_motifs",
        "scan_motifs": "scanning.api.scan_motifs",
        "match_motifs": "known.matching.match_motifs",
        "rank_motifs": "known.ranking.rank_motifs",
    },
    own_names={"discover_like_meme": "meme.api.discover_like_meme"},
    commands={
        "motifs": "discovery.command.command",
        "meme": "meme.command.command",
        "scan": "scanning.command.command",
        "match": "known.commands.match",
        "enrich": "known.commands.enrich",
    },
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.motifs.discovery.api import discover_motifs as discover_motifs
    from emstep.motifs.known.matching import match_motifs as match_motifs
    from emstep.motifs.known.ranking import rank_motifs as rank_motifs
    from emstep.motifs.scanning.api import scan_motifs as scan_motifs
