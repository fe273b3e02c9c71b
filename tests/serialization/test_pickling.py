"""Files and pickles do not depend on private names, and those of format version 1 still open."""

import copy
import io
import json
import pickle
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

from xboost import AdaBoostClassifier, load

pytestmark = [
    pytest.mark.numpy_only,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
]

SAVED_DIRECTORY = Path(__file__).parents[1] / "data" / "saved"
V1_DATA = json.loads((SAVED_DIRECTORY / "v1-pickles.json").read_text())
X, y = pd.DataFrame(V1_DATA["X"]).astype({"day": "M8[s]"}), np.array(V1_DATA["label"])
OBJECT_KINDS = list(V1_DATA["expected"])

# These keys are part of the file format, and must not change when a field is renamed.
SCHEMA_KEYS = "n_features names categories times dtype labels ordinals requires_match"
TREES_KEYS = (
    "roots weight error feature threshold missing_left left share importance value category_start categories"
)
MODEL_KEYS = f"algorithm schema {SCHEMA_KEYS} classes trees {TREES_KEYS} stop_reason validation_score"
BATCH_KEYS = (
    f"template changes keys grouped pooled pooled_keys library batch schema {SCHEMA_KEYS} classes shelves "
    f"algorithm models classes trees {TREES_KEYS} first reasons curves positions bounds scores"
)


def load_v1(kind):
    if kind == "pipeline":
        return joblib.load(SAVED_DIRECTORY / "v1-pipeline.joblib")
    return pickle.loads((SAVED_DIRECTORY / f"v1-{kind}.pickle").read_bytes())


def assert_expected_output(kind, loaded):
    table = X[:12]
    match kind:
        case "regressor" | "learner":
            actual = loaded.predict(table)
        case "batch":
            actual = loaded.predict_proba(table, groups=["a", "b", "rare"] * 4)
        case "named":
            actual = loaded["b"].predict_proba(table)
        case "unfitted":
            actual = loaded.fit(X, y).predict_proba(table)
        case "shapes":
            actual = loaded.intercept + sum(loaded[name](table[name]) for name in table)
        case "shape":
            actual = loaded(table["day"])
        case "pipeline":
            actual = loaded.predict_proba(table[["size"]].to_numpy())
        case _:
            actual = loaded.predict_proba(table)
    assert_allclose(actual, V1_DATA["expected"][kind], rtol=1e-9)


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("xboost."), f"the pickle names {module}.{name}"
        return super().find_class(module, name)


@pytest.mark.parametrize("kind", OBJECT_KINDS)
def test_v1_pickle_gives_expected_output(kind):
    assert_expected_output(kind, load_v1(kind))


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
@pytest.mark.parametrize("kind", OBJECT_KINDS)
def test_new_pickle_names_no_private_module(kind, protocol):
    assert_expected_output(kind, PublicUnpickler(io.BytesIO(pickle.dumps(load_v1(kind), protocol))).load())


@pytest.mark.parametrize("kind", ["classifier", "batch", "learner", "shape", "shapes"])
def test_new_pickle_names_no_private_attribute(kind):
    loaded = AdaBoostClassifier(n_estimators=2).fit(X, y) if kind == "classifier" else load_v1(kind)
    if kind != "classifier":
        assert_expected_output(kind, loaded)  # Fills the caches.
    if kind == "batch":
        assert list(loaded.named) == ["a", "b"]
    assert [name for name in loaded.__getstate__() if name.startswith("_")] == ["__xboost__"]


def test_v1_pickle_opens_before_xboost_is_imported():
    code = "import pickle, sys; print(*pickle.load(sys.stdin.buffer).keys_)"
    pickled = (SAVED_DIRECTORY / "v1-batch.pickle").read_bytes()
    assert subprocess.check_output([sys.executable, "-c", code], input=pickled).split() == [b"a", b"b"]


@pytest.mark.parametrize("kind", ["classifier", "regressor", "stump", "search", "batch"])
def test_v1_pickle_can_be_saved(kind, tmp_path):
    load_v1(kind).save(tmp_path / "model")
    assert_expected_output(kind, load(tmp_path / "model"))


def test_v1_pickle_keeps_seed_attributes_and_unsaved_parameter():
    model = pickle.loads(pickle.dumps(load_v1("classifier")))
    assert (model.__getstate__()["__xboost__"]["seed"], model.note) == (V1_DATA["seed"], "user attribute")
    with pytest.raises(ValueError, match="scoring was <lambda>"):
        pickle.loads(pickle.dumps(load_v1("unsaved"))).fit(X, y)


@pytest.mark.parametrize(("kind", "target"), [("classifier", "label"), ("regressor", "target")])
def test_v1_pickle_can_warm_start(kind, target):
    model = load_v1(kind)
    expected = model.estimator_weights_
    model.set_params(warm_start=True, early_stopping=False, n_estimators=len(expected) + 2).fit(
        X, V1_DATA[target]
    )
    assert_array_equal(model.estimator_weights_[:-2], expected)


def test_v1_batch_accepts_only_unseen_groups_and_categories():
    models = load_v1("batch")
    expected = models.pooled_.predict_proba(X.assign(town=None))
    assert_allclose(models.predict_proba(X.assign(town="Rome"), groups=[8, 9] * 30), expected)


def list_keys(node):
    """List the keys of an encoded record depth first, without those of parameters or of later list items."""
    if isinstance(node, list):
        return list_keys(node[0])
    record = node.get("dict", {}) if isinstance(node, dict) else {}
    opaque_keys = ("params", "template", "changes")
    return [name for key in record for name in (key, *list_keys(None if key in opaque_keys else record[key]))]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("classifier", f"class params model {MODEL_KEYS} seed"), ("batch", f"class {BATCH_KEYS}")],
)
def test_v1_file_is_saved_again_with_v2_keys(kind, expected, tmp_path):
    load(SAVED_DIRECTORY / f"v1-{kind}.xboost").save(tmp_path / "model")
    with zipfile.ZipFile(tmp_path / "model") as archive:
        document = json.loads(archive.read("xboost.json"))
    assert document["version"] == 2
    assert list_keys(document["content"]) == expected.split()


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("stump", "model seed"),
        ("learner", "estimator trees"),
        ("shape", "knots schema"),
        ("shapes", "schema trees"),
    ],
)
def test_pickle_record_keys(kind, expected):
    assert list(load_v1(kind).__getstate__()["__xboost__"]) == ["version", *expected.split()]


def test_newer_pickle_is_rejected():
    with pytest.raises(ValueError, match=r"newer xboost.*version 3"):
        AdaBoostClassifier().__setstate__({"__xboost__": {"version": 3}})


@pytest.mark.parametrize("kind", ["classifier", "batch", "shapes"])
def test_copies_and_memory_maps_give_expected_output(kind, tmp_path):
    original = load_v1(kind)
    joblib.dump(original, tmp_path / "model")
    for loaded in (
        copy.copy(original),
        copy.deepcopy(original),
        joblib.load(tmp_path / "model", mmap_mode="r"),
    ):
        assert_expected_output(kind, loaded)


def compute_accuracy(estimator, X, y):
    return estimator.score(X, y)


class Subclass(AdaBoostClassifier):
    pass


class SubclassWithGetstate(AdaBoostClassifier):
    def __getstate__(self):
        return dict(vars(self))


class SubclassWithSetstate(AdaBoostClassifier):
    def __setstate__(self, state):
        vars(self).update(state)


@pytest.mark.parametrize("cls", [Subclass, SubclassWithGetstate, SubclassWithSetstate])
def test_pickle_keeps_subclass_scorer_attributes_and_routing(cls):
    model = cls(n_estimators=3, early_stopping=True, scoring=compute_accuracy).fit(X, y)
    model._user_attribute = [model]
    with sklearn.config_context(enable_metadata_routing=True):
        loaded = pickle.loads(pickle.dumps(model.set_fit_request(sample_weight="alias")))
        assert loaded.get_metadata_routing().consumes("fit", ["alias"]) == {"alias"}
    assert (type(loaded), loaded.scoring, loaded._user_attribute) == (cls, compute_accuracy, [loaded])
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def test_setstate_does_not_modify_its_argument():
    state = load_v1("classifier").__getstate__()
    for model in (AdaBoostClassifier(), AdaBoostClassifier()):
        model.__setstate__(state)
        assert_expected_output("classifier", model)
