"""`emstep meme`: a stand-in for the `meme` program in pipelines."""

import re
import shlex
from math import inf
from pathlib import Path
from typing import Any

import click

from emstep.errors import InputError
from emstep.motifs.meme.api import FILE_NAMES, discover_like_meme
from emstep.motifs.meme.reports import FORMAT_VERSION
from emstep.shell.command_options import INPUT
from emstep.shell.runner import run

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


def _threads(_context: click.Context, _option: click.Parameter, text: str | None) -> int | None:
    """MPI's own arguments may follow the number."""
    if text is None:
        return None
    if (number := re.match(r"[1-9]\d{0,5}\b", text)) is None:
        raise InputError(f"-p takes a number of threads, not {text!r}")
    return int(number[0])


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
@_flag("-p", str, "Threads [default: every core].", metavar="N", callback=_threads)
@_flag("-sf", str, "The name to print for FILE.", metavar="NAME")
@_flag("-nostatus", bool, "No progress bar or notes.")
@_flag("-maxsize", int, "Ignored: all input is used.", expose_value=False)
@_flag("-brief", int, "Ignored: all sites are listed.", expose_value=False)
@_flag("-nomatrim", bool, "Always so: the E-value alone chooses the width.", expose_value=False)
@_flag("-allw", bool, "Always so: motifs grow and shrink to any width.", expose_value=False)
@_flag("-V", bool, "Ignored.", expose_value=False)
@click.version_option(FORMAT_VERSION, "-version", message="%(version)s", help="Print the version of MEME's formats.")
def command(file: str, o: Path | None, oc: Path | None, text: bool, **flags: Any) -> None:
    """Find motifs with MEME's flags, defaults and output files. Any other flag is refused by name."""
    line = click.get_current_context().meta["command"]
    directory = None if text else _directory(o, oc)
    run(lambda: discover_like_meme(file, command=line, **flags), directory, FILE_NAMES, quiet=flags["nostatus"])


def _directory(new: Path | None, reused: Path | None) -> Path:
    if new and reused:
        raise InputError("give -o or -oc, not both")
    if new and new.exists():
        raise InputError(f"{new} exists, and -o does not overwrite; use -oc")
    return new or reused or Path("meme_out")
