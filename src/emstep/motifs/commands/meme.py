"""`emstep meme`: a stand-in for the `meme` program in pipelines."""

import re
import shlex
from math import inf
from pathlib import Path
from typing import Any

import click

from emstep.data.fasta import read_fasta
from emstep.data.output import write_files
from emstep.data.sequences import Sequences
from emstep.engine import Settings
from emstep.errors import InputError
from emstep.motifs.discovery.meme import MemeLimits, discover_like_meme
from emstep.motifs.discovery.options import DEFAULT_TOL, MotifOptions, default_strands
from emstep.motifs.formats.inputs import to_background, to_starts
from emstep.motifs.formats.meme_reports import FORMAT_VERSION, MemeReport
from emstep.shell import report
from emstep.shell.options import INPUT, check_output
from emstep.shell.reporting import write_report
from emstep.shell.terminal import note

FILE_NAMES = "meme.txt", "meme.xml"
DEFAULT_WIDTHS = 8, 50
NUCLEIC_PSEUDOCOUNT = 0.01
ONLY_AT_DEFAULT = {
    "-objfun": "classic",
    "-wnsites": "0.8",
    "-csites": "1000",
    "-wg": "11",
    "-ws": "1",
    "-distance": "0.001",
    "-prior": "dirichlet",
    "-spmap": "uni",
    "-spfuzz": "0.5",
}
ADVICE = dict.fromkeys(["-neg", "-objfun"], "; to compare with a control set, use `emstep motifs --control`")


class MemeCommand(click.Command):
    """click would read an undeclared -objfun as -o bjfun, so every flag is checked by its whole name first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["emstep", "meme", *args])
        options = {name: each for each in self.get_params(ctx) if isinstance(each, click.Option) for name in each.opts}
        kept, words = [], iter(args)
        for word in words:
            if word in ONLY_AT_DEFAULT:
                if not _same(value := next(words, ""), default := ONLY_AT_DEFAULT[word]):
                    raise InputError(f"{word} {value} is not supported, only {word} {default}{ADVICE.get(word, '')}")
            elif word in options:
                kept += [word] if options[word].is_flag else [word, *filter(None, [next(words, None)])]
            elif word.startswith("-") and word != "-":
                raise InputError(f"the flag {word} is not supported{ADVICE.get(word, '; see emstep meme -h')}")
            else:
                kept.append("-" if word == "stdin" else word)
        return super().parse_args(ctx, kept)


def _same(value: str, default: str) -> bool:
    try:
        return float(value) == float(default)
    except ValueError:
        return value == default


def _flag(name: str, kind: Any, text: str, **more: Any) -> Any:
    if kind is bool:
        return click.option(name, name[1:].lower(), is_flag=True, help=text, **more)
    return click.option(name, name[1:].lower(), type=kind, help=text, **more)


@click.command("meme", cls=MemeCommand)
@click.argument("file", type=INPUT)
@_flag("-o", Path, "Write meme.txt and meme.xml to this new folder.", metavar="DIR")
@_flag("-oc", Path, "Likewise, but the folder may exist [default: meme_out].", metavar="DIR")
@_flag("-text", bool, "Print meme.txt instead.")
@_flag("-dna", bool, "DNA sequences.")
@_flag("-rna", bool, "RNA sequences.")
@_flag("-protein", bool, "Protein sequences.")
@_flag("-revcomp", bool, "Sites may lie on both strands.")
@_flag("-pal", bool, "Only palindromes.")
@_flag("-mod", click.Choice(["oops", "zoops", "anr", "tcm"]), "Sites per sequence [default: zoops].", default="zoops")
@_flag("-nmotifs", int, "Motifs to find [default: 1].")
@_flag("-evt", click.FloatRange(0, min_open=True), "Stop at a motif whose E-value is larger.", default=inf, metavar="E")
@_flag("-time", click.FloatRange(0), "Start no motif that would end later.", default=inf, metavar="SECONDS")
@_flag("-nsites", click.IntRange(2), "Sites of each motif.", metavar="N")
@_flag("-minsites", click.IntRange(2), "[default: 2]", metavar="N")
@_flag("-maxsites", click.IntRange(2), "[default: the number of sequences; five times that for anr]", metavar="N")
@_flag("-w", int, "Width.")
@_flag("-minw", int, "[default: 8]")
@_flag("-maxw", int, "[default: 50]")
@_flag("-bfile", str, "A Markov background model.", metavar="FILE")
@_flag("-markov_order", int, "Order of the background [default: 0, or the file's].")
@_flag("-cons", str, "Start from this consensus; may be repeated.", multiple=True, metavar="WORD")
@_flag("-b", float, "Pseudocounts of a column [default: 0.01; protein 5].")
@_flag("-maxiter", click.IntRange(1), "EM updates from any one start [default: 50].", default=50, metavar="N")
@_flag("-searchsize", click.IntRange(0), "Letters that starts are compared on; 0 for all.", metavar="N")
@_flag("-seed", click.IntRange(0), "[default: 0]", default=0, metavar="N")
@_flag("-p", str, "Threads [default: every core].", metavar="N")
@_flag("-sf", str, "The name to print for FILE.", metavar="NAME")
@_flag("-nostatus", bool, "No progress bar or notes.")
@_flag("-maxsize", int, "Ignored: all input is used.", expose_value=False)
@_flag("-brief", int, "Ignored: all sites are listed.", expose_value=False)
@_flag("-nomatrim", bool, "Always so: the E-value alone chooses the width.", expose_value=False)
@_flag("-allw", bool, "Always so: motifs grow and shrink to any width.", expose_value=False)
@_flag("-V", bool, "Ignored.", expose_value=False)
@click.version_option(FORMAT_VERSION, "-version", message="%(version)s", help="Print the version of MEME's formats.")
def command(file: str, **flags: Any) -> None:
    """Find motifs with MEME's flags, defaults and output files. Any other flag is refused by name."""
    directory = _directory(flags)
    check_output(directory, FILE_NAMES, inputs := [file, flags["bfile"]])
    sequences = _sequences(file, flags)
    options = _options(sequences, flags)
    searched = len(sequences.codes) if flags["searchsize"] == 0 else flags["searchsize"]
    limits = MemeLimits(
        flags["nsites"] or flags["minsites"],
        flags["nsites"] or flags["maxsites"],
        flags["evt"],
        flags["time"],
        searched,
    )
    found = discover_like_meme(sequences, options, limits)
    widths = options.widths_for(sequences)
    fewest, most = limits.site_limits(sequences, options.model, widths[0])
    settings = {
        "nmotifs": options.n_motifs,
        "evalue_threshold": flags["evt"],
        "min_width": widths[0],
        "max_width": widths[-1],
    }
    settings |= {"minsites": fewest, "maxsites": most, "beta": options.pseudocount or 0}
    settings |= {"maxiter": flags["maxiter"], "seed": flags["seed"]}
    texts = MemeReport(found, flags["sf"] or file, click.get_current_context().meta["command"], settings)
    if directory is None:
        click.echo(texts.text(), nl=False)
    else:
        write_files({directory / "meme.txt": texts.text(), directory / "meme.xml": texts.xml()}, inputs)
        if not flags["nostatus"]:
            note(f"Wrote {', '.join(FILE_NAMES)} to {directory}")
        write_report(
            directory,
            flags["seed"],
            inputs,
            lambda: report.MotifView(found.motifs, found.sequences, file, found.stopped),
            quiet=flags["nostatus"],
        )


def _directory(flags: dict[str, Any]) -> Path | None:
    if flags["text"]:
        return None
    if flags["o"] and flags["oc"]:
        raise InputError("give -o or -oc, not both")
    if flags["o"] and flags["o"].exists():
        raise InputError(f"{flags['o']} exists, and -o does not overwrite; use -oc")
    return flags["o"] or flags["oc"] or Path("meme_out")


def _sequences(file: str, flags: dict[str, Any]) -> Sequences:
    chosen = [name for name in ("dna", "rna", "protein") if flags[name]]
    if len(chosen) > 1:
        raise InputError(f"give -{chosen[0]} or -{chosen[1]}, not both")
    sequences = read_fasta(file, *chosen)
    if not chosen and sequences.alphabet.nucleic:
        note(f"Reading {file} as {sequences.alphabet.name}. MEME would take it for protein; give -protein for that.")
    if "WEIGHTS" in sequences.names and not len(sequences[sequences.names.index("WEIGHTS")]):
        raise InputError(f"{file} has a >WEIGHTS line, and sequence weights are not supported")
    return sequences


def _options(sequences: Sequences, flags: dict[str, Any]) -> MotifOptions:
    alphabet = sequences.alphabet
    starts = to_starts(list(flags["cons"]), alphabet)
    min_width = (
        flags["minw"] if flags["minw"] is not None else min(DEFAULT_WIDTHS[0], flags["maxw"] or DEFAULT_WIDTHS[0])
    )
    max_width = flags["maxw"] if flags["maxw"] is not None else max(DEFAULT_WIDTHS[1], min_width)
    threads = re.match(r"[1-9]\d{0,5}\b", flags["p"] or "1")  # MPI's own arguments may follow
    if threads is None:
        raise InputError(f"-p takes a number of threads, not {flags['p']!r}")
    both_strands = default_strands(alphabet, flags["revcomp"])
    return MotifOptions(
        n_motifs=max(len(starts), 1) if flags["nmotifs"] is None else flags["nmotifs"],
        min_width=min_width if flags["w"] is None else flags["w"],
        max_width=max_width if flags["w"] is None else flags["w"],
        model="anr" if flags["mod"] == "tcm" else flags["mod"],
        both_strands=both_strands,
        palindrome=flags["pal"],
        background=to_background(flags["bfile"], alphabet, both_strands, flags["markov_order"]),
        background_order=flags["markov_order"],
        starts=starts,
        pseudocount=NUCLEIC_PSEUDOCOUNT if flags["b"] is None and alphabet.nucleic else flags["b"],
        settings=Settings(
            tol=DEFAULT_TOL,
            max_iter=flags["maxiter"],
            seed=flags["seed"],
            n_jobs=int(threads[0]) if flags["p"] else None,
            progress=not flags["nostatus"],
        ),
    )
