"""Saving is atomic, and loading rejects a file that is not a valid model."""

import json
import os
import pickle
import stat
import tracemalloc
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests import problems
from xboost import AdaBoostClassifier, AdaBoostRegressor, DecisionStump, fit_many, load

pytestmark = pytest.mark.numpy_only

X, y = problems.make_categorical_problem(classes=3)


@pytest.fixture(scope="module")
def model():
    estimator = AdaBoostClassifier(n_estimators=3, max_depth=2, categorical_features=[0])
    return estimator.set_params(random_state=np.random.default_rng(0)).fit(X, y)


@pytest.fixture
def path(tmp_path, model):
    model.save(tmp_path / "model")
    return tmp_path / "model"


def rewrite_archive(path, edit=lambda document: None, extra_bytes=b"", compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        document, arrays = json.loads(archive.read("xboost.json")), archive.read("arrays.bin")
    edit(document)
    with zipfile.ZipFile(path, "w", compression) as archive:
        archive.writestr("xboost.json", json.dumps(document))
        archive.writestr("arrays.bin", arrays + extra_bytes)


def get_record(document, *names):
    node = document["content"]["dict"]
    for name in names:
        node = node[name].get("dict", node[name])
    return node


def assert_rejected(path, match):
    with pytest.raises(ValueError, match=match):
        load(path)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and links")
def test_save_writes_one_file_and_preserves_mode_and_symlink(path, model):
    assert list(path.parent.iterdir()) == [path]
    (regular_file := path.with_name("plain")).touch()
    assert path.stat().st_mode == regular_file.stat().st_mode
    regular_file.chmod(0o600)
    (link := path.with_name("link")).symlink_to(regular_file)
    model.save(str(link))
    assert link.is_symlink() and stat.S_IMODE(regular_file.stat().st_mode) == 0o600
    assert regular_file.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("patch_target", ["zipfile.ZipFile.writestr", "os.fsync", "os.replace"])
def test_interrupted_save_leaves_existing_file_unchanged(path, monkeypatch, patch_target, error):
    def raise_error(*arguments):
        raise error

    original_bytes, new_model = path.read_bytes(), DecisionStump().fit(X, y)
    with monkeypatch.context() as patch, pytest.raises(error):
        patch.setattr(patch_target, raise_error)
        new_model.save(path)
    assert list(path.parent.iterdir()) == [path] and path.read_bytes() == original_bytes


def test_invalid_path_raises_os_error(tmp_path, model):
    with pytest.raises(FileNotFoundError, match=r"nowhere.*model"):
        model.save(tmp_path / "nowhere" / "model")
    with pytest.raises(IsADirectoryError):
        model.save(tmp_path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent")


def test_truncated_file_is_reported_at_any_length(path):
    contents = path.read_bytes()
    for size in (*range(50), *range(50, len(contents), 97), len(contents) - 1):
        path.write_bytes(contents[:size])
        assert_rejected(path, "is truncated")


def test_foreign_file_is_rejected(path, model):
    path.write_bytes(pickle.dumps(model))
    assert_rejected(path, "not an xboost model file: it is a pickle")
    path.write_text("a,b\n1,2\n")
    assert_rejected(path, "not an xboost model file")
    with path.open("wb") as file:
        np.savez(file, X=X)
    assert_rejected(path, "not an xboost model file: it is a zip")


def test_newer_format_version_is_rejected(path):
    rewrite_archive(path, lambda document: document.update(version=3, content="anything"))
    assert_rejected(path, "newer xboost.*version 3.*Upgrade")


def test_corrupt_byte_is_rejected_or_has_no_effect(path, model):
    contents, expected = path.read_bytes(), model.predict_proba(X)
    for index in (*range(0, len(contents) - 150, 13), *range(len(contents) - 150, len(contents))):
        path.write_bytes(contents[:index] + bytes([contents[index] ^ 0xFF]) + contents[index + 1 :])
        try:
            loaded = load(path)
        except ValueError:
            continue
        assert_array_equal(loaded.predict_proba(X), expected)


def test_compressed_file_loads_only_within_size_limit(path, model):
    rewrite_archive(path, compression=zipfile.ZIP_DEFLATED)
    assert_array_equal(load(path).predict(X), model.predict(X))
    rewrite_archive(path, extra_bytes=bytes(65 * 2**20), compression=zipfile.ZIP_DEFLATED)
    tracemalloc.start()
    try:
        assert_rejected(path, "would unpack to .* 64 MiB")
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"array": ["<f8", [2**50]]}, "exceeds the size"),
        ({"array": ["<f8", [-1]]}, "invalid shape"),
        ({"array": ["|O", [1]]}, "dtype"),
        ({"Popen": ["true"]}, "unknown type"),
        ({"tuple": {"range": [0, 2**50, 1]}}, "must not be a JSON object"),
        ({"Generator": [{"dict": {"bit_generator": "seed"}}]}, "unknown type"),
        ({"Generator": [{"dict": {"bit_generator": "MT19937", "state": {"dict": {"pos": -9}}}}]}, "position"),
    ],
)
def test_unknown_or_oversized_value_is_rejected(path, value, message):
    rewrite_archive(path, lambda document: get_record(document, "params").update(scoring=value))
    assert_rejected(path, f"is damaged.*{message}")


def test_unknown_estimator_class_is_rejected(path):
    rewrite_archive(path, lambda document: get_record(document).update({"class": "os.system"}))
    assert_rejected(path, "unknown class")


def make_setter(index, value):
    def edit(array):
        array = array.copy()
        array[index] = value
        return array

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("roots", make_setter(1, 0), "roots"),
        ("roots", make_setter(-1, 10**6), "roots"),
        ("roots", make_setter(0, -1), "roots"),
        ("feature", make_setter(0, 2), "feature"),
        ("feature", make_setter(0, -2), "feature"),
        ("feature", make_setter(0, -1), "leaf has a left child"),
        ("feature", lambda array: array.astype(np.int64), "dtype"),
        ("left", make_setter(0, 0), "child"),
        ("left", make_setter(0, -1), "child"),
        ("left", make_setter(0, 2**31 - 1), "child"),
        ("left", make_setter(0, 2), "exactly one parent"),
        ("threshold", lambda array: array[:-1], "shape"),
        ("threshold", lambda array: array * np.nan, "NaN threshold"),
        ("threshold", np.zeros_like, "not categorical"),
        ("missing_left", lambda array: np.full(len(array), 2, np.uint8).view(bool), "boolean"),
        ("value", lambda array: array[:, :2], "shape"),
        ("weight", lambda array: array[:-1], "shape"),
        ("category_start", make_setter(1, 10**6), "category_start"),
        ("categories", make_setter(0, -1), "out of range"),
        ("categories", make_setter(-1, 6), "out of range"),
        ("categories", np.zeros_like, "strictly increasing"),
    ],
)
def test_invalid_tree_array_is_rejected(path, model, name, edit, message):
    trees = model._model.trees
    model._copy_with_model(
        replace(model._model, trees=replace(trees, **{name: edit(getattr(trees, name))}))
    ).save(path)
    assert_rejected(path, f"is damaged.*{message}")


@pytest.mark.parametrize(
    "changes",
    [
        {"n_features": 1},
        {"names": ("a",)},
        {"categories": {0: np.arange(6)[::-1]}},
        {"categories": {0: np.arange(6), 2: np.arange(6)}},
        {"times": {1: "week"}},
        {"classes": np.arange(4)},
        {"classes": None},
        {"algorithm": "r2"},
        {"stop_reason": "unknown"},
    ],
    ids=str,
)
def test_inconsistent_schema_or_metadata_is_rejected(path, model, changes):
    fitted = model._model
    if changes.keys() <= vars(fitted.schema).keys():
        changes = {"schema": replace(fitted.schema, **changes)}
    model._copy_with_model(replace(fitted, **changes)).save(path)
    assert_rejected(path, "is damaged")


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("model_indices", make_setter(0, 1), "exactly once"),
        ("model_indices", make_setter(0, -1), "exactly once"),
        ("tree_bounds", make_setter(1, 10**6), "first"),
        ("class_indices", make_setter((0, 2), 3), "classes"),
        ("class_indices", make_setter((0, 0), 1), "classes"),
        ("class_indices", lambda array: array[:, :2], "shape"),
        ("stop_reasons", make_setter(0, 6), "reasons"),
        ("validation_curves", lambda _: {9: np.zeros(1)}, "curve"),
        ("trees", lambda trees: replace(trees, left=trees.left * 2), "child"),
    ],
)
def test_invalid_batch_array_is_rejected(path, name, edit, message):
    models = fit_many(AdaBoostClassifier(n_estimators=2, n_jobs=1), X, np.stack([y, 2 - y]))
    (block,) = models._batch.blocks
    models._batch = replace(models._batch, blocks=(replace(block, **{name: edit(getattr(block, name))}),))
    models.save(path)
    assert_rejected(path, f"is damaged.*{message}")


@pytest.mark.parametrize("error_class", [AttributeError, RuntimeError])
def test_internal_error_is_not_reported_as_damaged_file(path, monkeypatch, error_class):
    def read_model(record):
        raise error_class("internal error")

    monkeypatch.setattr("xboost._estimators.loading.read_model", read_model)
    with pytest.raises(error_class, match="internal error"):
        load(path)


@pytest.mark.parametrize(
    "value",
    [
        {"dict": []},
        {"scalar": 1},
        {"masked": [1, 2]},
        {"UUID": [1]},
        {"KFold": [[]]},
        {"Generator": [{"dict": {"bit_generator": "PCG64", "state": 1}}]},
    ],
    ids=str,
)
def test_value_of_wrong_type_is_reported_as_damaged_file(path, value):
    rewrite_archive(path, lambda document: get_record(document, "params").update(scoring=value))
    assert_rejected(path, "is damaged")


def test_trailing_array_bytes_are_rejected(path):
    rewrite_archive(path, extra_bytes=bytes(3))
    assert_rejected(path, "is damaged.*3 trailing bytes")


def test_uncompressed_file_may_exceed_expansion_limit(path, model, monkeypatch):
    monkeypatch.setattr("xboost._serialization.archive.MAX_EXPANSION_BYTES", 0)
    assert_array_equal(load(path).predict_proba(X), model.predict_proba(X))


def test_batch_regressor_without_trees_is_rejected(path):
    models = fit_many(AdaBoostRegressor(n_estimators=2, n_jobs=1), X, np.stack([y, 2 - y]))
    (block,) = models._batch.blocks
    block = replace(block, tree_bounds=make_setter(1, 0)(block.tree_bounds))
    models._batch = replace(models._batch, blocks=(block,))
    models.save(path)
    assert_rejected(path, r"is damaged: shelves\[0\]\.first .* at least 1")


def test_unknown_sklearn_parameter_is_ignored(path):
    encoded = {"KFold": [{"dict": {"n_splits": 7, "removed_parameter": 1}}]}
    rewrite_archive(path, lambda document: get_record(document, "params").update(scoring=encoded))
    assert load(path).scoring.get_n_splits() == 7
