"""A pytest plugin that runs scikit-learn's and hmmlearn's installed tests on emstep's classes."""

import inspect
import re

import hmmlearn.hmm
import hmmlearn.tests.test_gmm_hmm  # first, so that it keeps scikit-learn's own mixture for making data
import pytest
import sklearn.mixture

from emstep import hmm, mixture

DIFFERENCES = {
    "test_regularisation": "Collapsed components",
    "test_invariant_translation": "Rounding",
    "test_chunked": "Nearly equal optima",
    "test_fit_with_priors": "`n_iter=0`",
    "test_underflow_from_scaling[scaling]": "`implementation`",
}
"""The tests that fail, and their rows in the manual's tables of differences."""
BY_CHANCE = ("Rounding", "Nearly equal optima")  # such tests may pass, depending on the processor
PRIVATE = re.compile(r"\b(h|g|gm|b?gmm|model)\._[a-z]|\b_(estimate|compute|calculate|log)_|array_api")


def pytest_configure(config):
    for theirs, ours in ((hmmlearn.hmm, hmm), (sklearn.mixture, mixture)):
        for name in theirs.__all__:
            setattr(theirs, name, getattr(ours, name))
    hmmlearn.tests.test_gmm_hmm.hmm = hmmlearn.hmm


def pytest_collection_modifyitems(items):
    """Left out: tests of private names, those that fail for the peer too, and each second run of the same code."""
    kept = []
    for item in items:
        difference = DIFFERENCES.get(item.name) or DIFFERENCES.get(item.originalname)
        is_repeat = "scaling" in item.name.partition("[")[2]
        if difference and not (is_repeat and item.name not in DIFFERENCES):
            item.add_marker(pytest.mark.xfail(reason=difference, strict=difference not in BY_CHANCE))
            kept.append(item)
        elif not (is_repeat or item.get_closest_marker("xfail") or PRIVATE.search(inspect.getsource(item.function))):
            kept.append(item)
    items[:] = kept
