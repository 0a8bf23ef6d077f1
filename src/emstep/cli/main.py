"""The `emstep` program."""

from importlib import import_module
from typing import Any

import click

from emstep import __version__
from emstep.errors import InputError

COMMANDS = ["cluster", "predict", "impute", "hmm", "motifs", "meme", "scan", "alleles", "haplotypes", "demo"]


class BadInput(click.ClickException):
    exit_code = 2


class Program(click.Group):
    """Imports a command only when it runs, and turns bad input into a message."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"emstep.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        from emstep.cli.terminal import announce_compiling, printable

        try:
            with announce_compiling():
                return super().invoke(ctx)
        except InputError as error:
            raise BadInput(printable(str(error))) from error
        except MemoryError as error:
            raise BadInput("out of memory: try fewer rows, columns or components") from error


@click.group(cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="emstep")
def main() -> None:
    """Fit models with hidden variables by expectation-maximisation."""
