"""Discovery from start to end: how long to go on, and which of the motifs found to report."""

from collections.abc import Callable
from typing import Any

from emstep.data.sequences import Sequences
from emstep.diagnostics import Reading
from emstep.engine import Settings
from emstep.engine.fitting import working
from emstep.errors import InputError
from emstep.motifs.discovery.finder import MotifFinder
from emstep.motifs.discovery.options import MotifOptions
from emstep.motifs.discovery.results import Discovery, FoundMotif
from emstep.motifs.discovery.split_corpus import SplitCorpus
from emstep.motifs.model.background import Background, default_order, estimate_background

MOST_BY_DEFAULT = 10
PATIENCE = 2  # motifs in a row that are not significant; each further one costs a search and seldom pays
MOST_SET_ASIDE = 6  # repeats and variants of earlier motifs, beyond one for each motif found
NOTABLE_SHARE = 0.02  # of the letters in repeats, from which they are reported


class RepeatsMasked(Reading):
    """Copies of earlier stretches were left out of the search."""


def discover(
    sequences: Sequences,
    options: MotifOptions,
    settings: Settings,
    elsewhere: Callable[[Background, int | None], Any] | None = None,
) -> Discovery:
    """If `sequences` is only a sample, `elsewhere` lays out the whole of them as a `CorpusOnWorkers`."""
    with working(settings) as (workers, bar):
        background = _background(sequences, options)
        corpus = SplitCorpus(sequences, options, settings, background, workers, tested=True)
        corpus.whole = elsewhere(background, corpus.shortest_repeat) if elsewhere else corpus
        finder, n_given, masked_share = MotifFinder(corpus), len(options.starts), corpus.masked_share()
        motifs: list[FoundMotif] = []
        repeats: list[FoundMotif] = []
        variants: list[FoundMotif] = []
        while not (stopped := _reason_to_stop(motifs, len(repeats), len(variants), options)):
            bar.show(f"searching for motif {len(motifs) + 1}")
            if (found := finder.next_motif(len(motifs), hopeful=not _is_exhausted(motifs))) is None:
                stopped = "no sequence was left to search"
                break
            motif, is_new = found
            if len(motifs) < n_given or (is_new and not motif.repeat):
                motifs.append(motif)
            else:
                (repeats if is_new else variants).append(motif)
        n_sought = options.n_motifs or n_given or MOST_BY_DEFAULT
        has_room = n_sought > n_given and sum(motif.significant for motif in motifs) < n_sought
        if has_room and masked_share >= NOTABLE_SHARE and not repeats:
            repeats = finder.commonest_repeat()
    n_wanted = options.n_motifs or n_given or max(sum(motif.significant for motif in motifs + repeats), 1)
    motifs = (motifs[:n_given] + _chosen(motifs[n_given:], repeats, variants, n_wanted - n_given))[:n_wanted]
    corpus.require(motifs)
    motifs = [motif.ranked(n, f"{n}-{motif.consensus}", f"emstep-{n}") for n, motif in enumerate(motifs, 1)]
    text = (
        f"{masked_share:.0%} of the letters repeat an earlier stretch, as in Alus or overlapping peaks, and count once."
    )
    notes = [RepeatsMasked(text)] * (masked_share >= NOTABLE_SHARE)
    return Discovery(
        motifs, corpus.whole.sequences, background, options.model, options.both_strands, stopped, input_notes=notes
    )


def _background(sequences: Sequences, options: MotifOptions) -> Background:
    """It has the input's composition even with a control, so that a difference between the two is no motif.

    In RNA the chain comes from the control: the input's own would learn poly-U or UG repeats, and hide them.
    """
    for name, given in (("the input", sequences), ("the control", options.control)):
        if given is not None and not (given.codes < given.alphabet.size).any():
            raise InputError(f"{name} has only ambiguous letters")
    if options.background is not None:
        return options.background
    order = default_order(sequences) if options.background_order is None else options.background_order
    own = estimate_background(sequences, order, options.both_strands, "the input", local=True)
    if options.control is None or sequences.alphabet.name != "RNA":
        return own
    return estimate_background(options.control, order, options.both_strands, "the control", local=False).tilted_to(own)


def _is_exhausted(motifs: list[FoundMotif]) -> bool:
    return len(motifs) >= PATIENCE and not any(motif.significant for motif in motifs[-PATIENCE:])


def _reason_to_stop(motifs: list[FoundMotif], n_repeats: int, n_variants: int, options: MotifOptions) -> str | None:
    is_stuck = n_repeats + n_variants > MOST_SET_ASIDE + len(motifs)
    if wanted := options.n_motifs or len(options.starts):
        n_spare = n_repeats * (is_stuck or _is_exhausted(motifs)) + n_variants * is_stuck
        is_done = len(motifs) >= wanted or (len(motifs) >= len(options.starts) and len(motifs) + n_spare >= wanted)
        return "as many motifs were found as were asked for" if is_done else None
    if is_stuck:
        return "only repeats and variants of earlier motifs were left"
    if sum(motif.significant for motif in motifs) >= MOST_BY_DEFAULT:
        return f"{MOST_BY_DEFAULT} motifs is the most that are sought by default"
    return "nothing significant was left" if _is_exhausted(motifs) else None


def _chosen(
    motifs: list[FoundMotif], repeats: list[FoundMotif], variants: list[FoundMotif], n_wanted: int
) -> list[FoundMotif]:
    """Significant ones first and repeats last, though a repeat is worth more of a place than mere noise is."""
    doubtful = [motif for motif in motifs if not motif.significant]
    by_worth = [
        *sorted((motif for motif in motifs if motif.significant), key=lambda motif: -motif.strength),
        *(motif for motif in repeats if motif.significant),
        *(motif for motif in repeats if 2 * motif.n_sequences >= len(motif.sequences)),
        *doubtful[:PATIENCE],
        *repeats,
        *doubtful,
        *variants,
    ]
    return sorted(
        list(dict.fromkeys(by_worth))[: max(n_wanted, 0)], key=lambda motif: (motif.repeat, not motif.significant)
    )
