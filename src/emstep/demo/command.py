"""emstep demo"""

import re
import webbrowser
from pathlib import Path
from typing import Any

import click

from emstep.data.output import write_files
from emstep.errors import InputError
from emstep.shell.command_options import seed_option
from emstep.shell.runner import command_line
from emstep.shell.terminal import note


@click.command("demo", short_help="Watch EM at work on six small problems.")
@click.option("--values", default="5,11,?,?", show_default=True, metavar="X,..", help="Normal draws; ? is missing.")
@click.option("--means", default="0,3", show_default=True, metavar="A,B", help="The two Gaussians' true means.")
@click.option("--heads", default="5,9,8,4,7", show_default=True, metavar="N,..", help="Heads in each round.")
@click.option("--flips", type=click.IntRange(1, 10_000), default=10, show_default=True, metavar="N", help="In a round.")
@click.option("--counts", default="A=16,B=2,AB=1,O=11", show_default=True, metavar="A=N,..", help="Blood groups.")
@click.option(
    "--sixes", type=float, default=0.6, show_default=True, metavar="P", help="The loaded die's chance of a six."
)
@click.option("--motif", default="TGACGTCA", show_default=True, metavar="WORD", help="The word to plant.")
@click.option(
    "--start",
    "starts",
    multiple=True,
    metavar="NAME=VALUES",
    help="Where EM begins: mean=0, means=A,B, coins=0.6,0.5, alleles=0.4,0.2,0.4, sixes=0.25 or motif=WORD.",
)
@seed_option
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), default="emstep-demo.html", show_default=True
)
@click.option("--open/--no-open", "opens", default=True, help="Open the page in a browser [default: open].")
def command(starts: tuple[str, ...], counts: str, output: Path, opens: bool, **options: Any) -> None:
    """Write and open a page that replays EM, step by step, on six small problems.

    \b
      emstep demo
      emstep demo --counts A=725,B=258,AB=72,O=1073 --start alleles=0.3,0.3,0.4
    """
    from emstep.demo.api import replay  # not for --help: it loads matplotlib

    options |= {name: _numbers(f"--{name}", options[name]) for name in ("values", "means", "heads")}
    start = {name.strip().lower(): text for name, _, text in (entry.partition("=") for entry in starts)}
    first = {name: text if name == "motif" else _numbers(f"--start {name}", text) for name, text in start.items()}
    demo = replay(counts=_counts(counts), start=first, **options)
    write_files({output: demo.page(command_line())})
    note(f"Wrote {output}")
    if opens and not webbrowser.open(output.resolve().as_uri()):
        note("No browser was found; open that file in one.")


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(re.sub(r"(?i)^(\?|na)$", "nan", word)) for word in re.split(r"\s*[,;\s]\s*", text.strip())]
    except ValueError:
        raise InputError(f"{option} takes numbers, not {text!r}") from None


def _counts(text: str) -> dict[str, float]:
    entries = [entry.upper().partition("=") for entry in re.split(r"[,;\s]+", re.sub(r"\s*=\s*", "=", text.strip()))]
    if len({name for name, equals, _ in entries if equals}) < len(entries):
        raise InputError(f"--counts {text}: give each blood group once, as in A=16,B=2,AB=1,O=11")
    return {name: _numbers("--counts", count)[0] for name, _, count in entries}
