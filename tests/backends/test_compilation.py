"""Every kernel compiles for the oldest and the newest GPUs, with the argument types of its launches."""

import ast
import inspect
import pkgutil
from importlib import import_module

import numpy as np
import pytest

from tests.backends.compiler import build
from xboost._backends import cuda
from xboost._backends.cuda.launcher import Launcher
from xboost._backends.cuda.parity_check import ParityCase, list_variants
from xboost._backends.protocols import SplitCriterion
from xboost._boosting.algorithms import gains
from xboost._core.arrays import HOST

pytestmark = [pytest.mark.needs_cupy, pytest.mark.numpy_only]

#: The multiprocessors and the shared memory of a T4 and of an H100.
DEVICES = {"75": (40, 64 * 1024), "90": (132, 227 * 1024)}


def list_case_variants(architecture):
    """The variants of the run-time check, and those of narrow tables, 16-bit bin indices and each gain."""
    cases = [
        ParityCase(row_count=900, value_count=400, output_count=1),
        ParityCase(row_count=9000, value_count=10**6, model_count=1, output_count=1),
    ]
    for name, gain in inspect.getmembers(gains, inspect.isfunction):
        criterion = SplitCriterion(gain, 1e-4, 1e-10, is_signed=name == "compute_edge")
        cases.append(ParityCase(row_count=70, feature_count=17, output_count=1, criterion=criterion))
    launcher = Launcher(HOST, *DEVICES[architecture])
    return list(dict.fromkeys([*list_variants(launcher), *list_variants(launcher, cases)]))


def replace_dtype(variants, parameter, dtypes):
    """For each kernel with an array of this name, one variant for each of `dtypes`."""
    for kernel, variant in {variant.kernel: variant for variant in variants}.items():
        parameters = list(inspect.signature(kernel).parameters)
        for dtype in dtypes if parameter in parameters else ():
            signature = list(variant.signature)
            index = parameters.index(parameter)
            signature[index] = (np.dtype(dtype), *signature[index][1:])
            yield variant._replace(signature=tuple(signature))


def assert_builds(variants, architecture="90"):
    assert build(list(variants), architecture).startswith(b"\x7fELF")


def test_the_variants_cover_every_kernel():
    modules = [
        import_module(f"{cuda.__name__}.{module.name}") for module in pkgutil.iter_modules(cuda.__path__)
    ]
    launched = {
        ast.unparse(node.args[0]).rpartition(".")[2]
        for module in modules
        for node in ast.walk(ast.parse(inspect.getsource(module)))
        if isinstance(node, ast.Call)
        and ast.unparse(node.func).endswith(("launcher.launch", "launcher.launch_threads"))
    }
    assert {variant.kernel.__name__ for variant in list_case_variants("90")} == launched


@pytest.mark.parametrize("architecture", DEVICES)
def test_every_variant_compiles(architecture):
    assert_builds(list_case_variants(architecture), architecture)


def test_wider_bin_indices_compile():
    assert_builds(replace_dtype(list_case_variants("90"), "bin_indices", ["uint16", "uint32"]))


def test_any_dtype_of_x_compiles():
    assert_builds(replace_dtype(list_case_variants("90"), "X", "?bBhHiIqQefd"))
