"""Textbook problems, shown one EM step at a time."""

from emstep.registry import Job

JOB = Job(
    __name__,
    commands={"demo": "command.command"},
)
