"""Every public class and function explains itself, and its example runs."""

import doctest
import inspect
import sys

import pytest

import emstep
import emstep.families

PUBLIC = {
    **{f"emstep.{name}": (emstep, name) for name in emstep.__all__},
    **{f"{job.package}.{name}": (sys.modules[job.package], name) for job in emstep.JOBS for name in job.own_names},
    **{f"emstep.families.{name}": (emstep.families, name) for name in dir(emstep.families) if not name.isupper()},
}


def own_methods(estimator):
    """Each public method that emstep wrote, with the first docstring that emstep gives it along the class's bases."""
    bases = [vars(base) for base in estimator.__mro__ if base.__module__.startswith("emstep.")]
    for name in sorted({name for base in bases for name in base if not name.startswith(("_", "set_"))}):
        if inspect.isfunction(getattr(estimator, name)):
            yield name, next(filter(None, (base[name].__doc__ for base in bases if name in base)), None)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_a_docstring_with_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = getattr(*PUBLIC[name])
    names = {"emstep": emstep, public.__name__: public}
    example = doctest.DocTestParser().get_doctest(public.__doc__ or "", names, name, None, None)
    assert example.examples, f"{name} has no example"
    runner, report = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE), []
    assert not runner.run(example, out=report.append).failed, "".join(report)


def test_estimators_methods_have_docstrings():
    classes = {name: getattr(*place) for name, place in PUBLIC.items() if hasattr(getattr(*place), "get_params")}
    assert "emstep.GaussianMixture" in classes
    assert not [f"{name}.{method}" for name, own in classes.items() for method, text in own_methods(own) if not text]
