"""emstep demo"""

import os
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
@click.argument("people", nargs=-1, metavar="[GROUP=COUNT]...")
@click.option("--values", metavar="X,..", help="Normal draws; ? is missing [default: 5,11,?,?].")
@click.option("--means", metavar="A,B", help="The two Gaussians' true means [default: 0,3].")
@click.option("--heads", metavar="N,..", help="Heads in each round [default: 5,9,8,4,7].")
@click.option("--flips", type=click.IntRange(1, 10_000), metavar="N", help="In a round [default: 10].")
@click.option("--counts", metavar="A=N..|FILE", help="Blood groups [default: A=16 B=2 AB=1 O=11].")
@click.option("--sixes", type=float, metavar="P", help="The loaded die's chance of a six [default: 0.6].")
@click.option("--motif", metavar="WORD", help="The word to plant [default: TGACGTCA].")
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
def command(people: tuple[str, ...], starts: tuple[str, ...], output: Path, opens: bool, **options: Any) -> None:
    """Write and open a page that replays EM, step by step, on six small problems.

    \b
      emstep demo
      emstep demo --means 0,1
      emstep demo A=725 B=258 AB=72 O=1073 --start alleles=0.3,0.3,0.4
    """
    from emstep.demo.api import replay  # not for --help: it loads matplotlib
    from emstep.genetics.commands import file_or_numbers

    lists = [name for name in ("values", "means", "heads") if options[name] is not None]
    options |= {name: _numbers(f"--{name}", options[name]) for name in lists}
    if words := (*([] if options["counts"] is None else [options["counts"]]), *people):
        try:
            options["counts"] = file_or_numbers(words, "a count such as A=16")
        except InputError as error:
            raise InputError(f"--counts: {error}") from None
    start = {name.strip().lower(): text for name, _, text in (entry.partition("=") for entry in starts)}
    first = {name: text if name == "motif" else _numbers(f"--start {name}", text) for name, text in start.items()}
    demo = replay(start=first, **options)
    write_files({output: demo.page(command_line())}, [word for word in words if os.path.isfile(word)])
    note(f"Wrote {output}")
    if opens and not webbrowser.open(output.resolve().as_uri()):
        note("No browser was found; open that file in one.")


def _numbers(option: str, text: str) -> list[float]:
    try:
        return [float(re.sub(r"(?i)^(\?|na)$", "nan", word)) for word in re.split(r"\s*[,;\s]\s*", text.strip())]
    except ValueError:
        raise InputError(f"{option} takes numbers, not {text!r}") from None
