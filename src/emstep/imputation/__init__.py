"""Filling missing cells."""

from typing import TYPE_CHECKING

from emstep.registry import Job

JOB = Job(
    __name__,
    names={
        "Imputer": "transformer.Imputer",
        "NormalImputer": "estimator.NormalImputer",
        "impute": "api.impute",
        "pool": "pooling.pool",
    },
    commands={"impute": "command.command"},
    loaders={"imputer": "estimator.load_imputer", "copula_imputer": "transformer.load_imputer"},
    predictors={"imputer": "normal_result.predictor", "copula_imputer": "copula_result.predictor"},
)
__getattr__ = JOB.attribute

if TYPE_CHECKING:
    from emstep.imputation.api import impute as impute
    from emstep.imputation.estimator import NormalImputer as NormalImputer
    from emstep.imputation.pooling import pool as pool
    from emstep.imputation.transformer import Imputer as Imputer
