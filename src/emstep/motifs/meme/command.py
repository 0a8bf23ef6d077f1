"""`emstep meme`: a stand-in for the `meme` program in pipelines."""

import shlex
from dataclasses import Field, fields
from pathlib import Path
from typing import Any

import click

from emstep.errors import InputError
from emstep.motifs.meme.api import FILE_NAMES, discover_like_meme
from emstep.motifs.meme.flags import MemeFlags
from emstep.motifs.meme.reports import FORMAT_VERSION
from emstep.shell.command_options import INPUT, together
from emstep.shell.runner import run

ONLY_AT_DEFAULT = {
    "-wnsites": "0.8",
    "-csites": "1000",
    "-wg": "11",
    "-ws": "1",
    "-distance": "0.001",
    "-prior": "dirichlet",
    "-spmap": "uni",
    "-spfuzz": "0.5",
    "-test": "mhg",
    "-hsfrac": "0.5",
    "-cefrac": "0.25",
    "-shuf": "2",
}


class MemeCommand(click.Command):
    """click would read an undeclared -other as -o ther, so every flag is checked by its whole name first."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["command"] = shlex.join(["emstep", "meme", *args])
        options = {name: each for each in self.get_params(ctx) if isinstance(each, click.Option) for name in each.opts}
        kept, words = [], iter(args)
        for word in words:
            if word in ONLY_AT_DEFAULT:
                if not _same(value := next(words, ""), default := ONLY_AT_DEFAULT[word]):
                    raise InputError(f"{word} {value} is not supported, only {word} {default}")
            elif word == "-p":
                kept += [word, *next(words, "").split()[:1]]  # MPI's own arguments may follow the number
            elif word in options:
                kept += [word] if options[word].is_flag else [word, *filter(None, [next(words, None)])]
            elif word.startswith("-") and word != "-":
                raise InputError(f"the flag {word} is not supported; see emstep meme -h")
            else:
                kept.append("-" if word == "stdin" else word)
        return super().parse_args(ctx, kept)


def _same(value: str, default: str) -> bool:
    try:
        return float(value) == float(default)
    except ValueError:
        return value == default


def _option(flag: Field) -> Any:
    more: dict[str, Any] = {"is_flag": flag.default is False, "multiple": flag.default == ()}
    return click.option(f"-{flag.name}", flag.name, default=flag.default, **flag.metadata, **more)


@click.command("meme", cls=MemeCommand)
@click.argument("file", type=INPUT)
@click.option("-o", type=Path, metavar="DIR", help="Write meme.txt, meme.xml and meme.html to this new folder.")
@click.option("-oc", type=Path, metavar="DIR", help="Likewise, but the folder may exist [default: meme_out].")
@click.option("-text", is_flag=True, help="Print meme.txt instead.")
@together(*map(_option, fields(MemeFlags)))
@click.option("-maxsize", "-brief", type=int, expose_value=False, help="Ignored: all input is used and listed.")
@click.option("-nomatrim", "-allw", "-V", is_flag=True, expose_value=False, help="Ignored: they would change nothing.")
@click.version_option(FORMAT_VERSION, "-version", message="%(version)s", help="Print the version of MEME's formats.")
def command(file: str, o: Path | None, oc: Path | None, text: bool, **flags: Any) -> None:
    """Find motifs with MEME's flags, defaults and output files. Any other flag is refused by name."""
    line = click.get_current_context().meta["command"]
    directory = None if text else _directory(o, oc)
    run(
        lambda: discover_like_meme(file, command=line, **flags),
        directory,
        FILE_NAMES,
        quiet=flags["nostatus"],
        clobber=True,
    )


def _directory(new: Path | None, reused: Path | None) -> Path:
    if new and reused:
        raise InputError("give -o or -oc, not both")
    if new and new.exists():
        raise InputError(f"{new} exists, and -o does not overwrite; use -oc")
    return new or reused or Path("meme_out")
