"""Filling missing cells."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={"NormalImputer": "estimator.NormalImputer", "impute": "api.impute"},
    commands={"impute": "command.command"},
    loaders={"imputer": "estimator.load_imputer"},
    predictors={"imputer": "normal_result.predictor"},
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.imputation.api import impute as impute
    from emstep.imputation.estimator import NormalImputer as NormalImputer
