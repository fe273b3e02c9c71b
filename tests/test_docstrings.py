"""Every public object has a valid numpydoc docstring, and its examples run."""

import ast
import doctest
import inspect
import pkgutil
import re
from functools import cached_property

import pytest
from numpydoc.docscrape import ClassDoc
from numpydoc.validate import validate

import xboost

pytestmark = pytest.mark.numpy_only

#: No extended summary, no "See Also", the summary on the line of the opening quotes, a named return value.
IGNORED_ERROR_CODES = {"ES01", "SA01", "GL01", "RT02"}
#: Classes that public methods return, but that are not in `__all__`.
RESULT_CLASS_NAMES = ["Learner", "ShapeFunction", "ShapeFunctions"]


def is_defined_by_xboost(member):
    """Exclude members inherited from other libraries, and scikit-learn's generated `set_*_request`."""
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    return inspect.isroutine(member) and (member.__module__ or "").partition(".")[0] == "xboost"


def list_member_paths(class_path):
    """List the public methods and properties. doctest's finder skips them, as `__module__` is overridden."""
    cls = pkgutil.resolve_name(class_path)
    names = [name for name in dir(cls) if name == "__call__" or not name.startswith("_")]
    return [f"{class_path}.{name}" for name in names if is_defined_by_xboost(getattr(cls, name))]


TOP_LEVEL_PATHS = [
    *(f"xboost.{name}" for name in xboost.__all__ + RESULT_CLASS_NAMES if name != "plot"),
    *(f"xboost.plot.{name}" for name in xboost.plot.__all__),
]
CLASS_PATHS = [path for path in TOP_LEVEL_PATHS if inspect.isclass(pkgutil.resolve_name(path))]
MEMBER_PATHS = [path for class_path in CLASS_PATHS for path in list_member_paths(class_path)]
#: One path for each object: the estimators inherit most of their members from the same base classes.
PATHS = list({pkgutil.resolve_name(path): path for path in TOP_LEVEL_PATHS + MEMBER_PATHS}.values())


def get_docstring(path):
    return inspect.cleandoc(pkgutil.resolve_name(path).__doc__ or "")


def test_member_discovery_includes_inherited_methods_and_properties():
    names = {path.rpartition(".")[2] for path in list_member_paths("xboost.AdaBoostClassifier")}
    assert names >= {"fit", "score", "predict_proba", "classes_", "feature_names_in_"}
    assert names.isdisjoint({"get_params", "set_fit_request"})


@pytest.mark.parametrize("path", PATHS)
def test_docstring_is_valid_numpydoc(path):
    ignored_codes = IGNORED_ERROR_CODES | ({"EX01"} if path in MEMBER_PATHS else set())
    assert [error for error in validate(path)["errors"] if error[0] not in ignored_codes] == []


@pytest.mark.parametrize(
    "path", [path for path in PATHS if path in TOP_LEVEL_PATHS or ">>>" in get_docstring(path)]
)
def test_docstring_examples_pass(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if path.startswith("xboost.plot."):
        pytest.importorskip("matplotlib").use("agg")
    test = doctest.DocTestParser().get_doctest(get_docstring(path), {}, path, None, 0)
    assert any(not example.options.get(doctest.SKIP) for example in test.examples)
    report = []
    result = doctest.DocTestRunner(verbose=False).run(test, out=report.append)
    if path.startswith("xboost.plot."):
        pytest.importorskip("matplotlib.pyplot").close("all")
    assert result.attempted > 0
    assert result.failed == 0, "".join(report)


@pytest.mark.parametrize("cls", [xboost.AdaBoostClassifier, xboost.AdaBoostRegressor])
def test_class_docstring_lists_every_fitted_attribute(cls):
    expected = {name for name in dir(cls) if re.fullmatch(r"[a-z]\w*_", name)}
    assert {attribute.name for attribute in ClassDoc(cls)["Attributes"]} == expected


@pytest.mark.parametrize("cls", [xboost.AdaBoostClassifier, xboost.AdaBoostRegressor, xboost.DecisionStump])
def test_documented_defaults_match_the_signature(cls):
    actual = {entry.name: entry.type.partition("default=")[2] for entry in ClassDoc(cls)["Parameters"]}
    assert {name: ast.literal_eval(default) for name, default in actual.items()} == cls().get_params()
