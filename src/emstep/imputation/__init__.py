"""Filling missing cells."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={"NormalImputer": "estimator.NormalImputer"},
    commands={"impute": "command.command"},
    loaders={"imputer": "estimator.load_imputer"},
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.imputation.estimator import NormalImputer as NormalImputer
