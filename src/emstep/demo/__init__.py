"""Textbook problems, shown one EM step at a time."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(__name__, own_names={"replay": "api.replay"}, commands={"demo": "command.command"})
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.demo.api import replay as replay
