"""The project's checks. `nox` runs all of them but the benchmark; `nox -s NAME` runs one."""

import shutil
import subprocess
import sys
from pathlib import Path

import nox

nox.options.reuse_venv = "yes"
nox.options.error_on_missing_interpreters = True
nox.options.sessions = ["lint", "docs", "tests", "newest_python", "cuda_compile", "cupy"]

#: onnxruntime and CatBoost have no build for NEWEST_PYTHON. nox downloads an interpreter that is missing.
PYTHON = Path(__file__).with_name(".python-version").read_text().strip()
OLDEST_PYTHON, NEWEST_PYTHON = "3.12", "3.15"

PYTEST = ("pytest", "-q", "-n", "auto")


@nox.session(python=PYTHON)
def lint(session):
    """Style, format, import layering and types."""
    session.install("ruff==0.17.8", "import-linter", "mypy", "-e", ".")
    session.run("ruff", "check")
    session.run("ruff", "format", "--check")
    session.run("lint-imports")
    session.run("mypy")


@nox.session(python=PYTHON)
def tests(session):
    """The one suite, on Numba, and on the portable kernels with three array libraries."""
    session.install("-e", ".[test]", "jax", "torch")
    for backend in ("numpy", "portable", "strict", "torch"):
        session.run(*PYTEST, "--backend", backend, *session.posargs)


@nox.session(python=PYTHON)
def docs(session):
    """Build the site into build/site. A warning is an error."""
    session.install("-e", ".[docs]")
    session.run("sphinx-build", "-W", "-q", "docs", "build/site")


@nox.session(python=NEWEST_PYTHON)
def newest_python(session):
    """The package with its required dependencies alone, on the newest Python."""
    session.install(".", "pytest", "pytest-xdist")
    session.run("python", "examples/quickstart.py")
    session.run(
        *PYTEST,
        "tests/boosting/test_oracles.py",
        "tests/boosting/test_textbook.py",
        "tests/estimators/test_classifier.py",
    )


@nox.session(python=PYTHON)
@nox.parametrize("cupy", ["cupy-cuda13x==14.0.0", "cupy-cuda13x"], ids=["oldest", "newest"])
def cuda_compile(session, cupy):
    """Build every CUDA kernel for sm_75 and sm_90. It needs no GPU."""
    session.install("--upgrade", cupy, "nvidia-cuda-nvrtc==13.*", "nvidia-cuda-runtime==13.*")
    session.install("-e", ".", "pytest", "pytest-xdist")
    session.run(*PYTEST, "--cupy-compile", "tests/backends/test_compilation.py")


@nox.session(python=PYTHON)
def cupy(session):
    """The suite on a GPU. Without one it is skipped, or fails if it was asked for by name."""
    if not shutil.which("nvidia-smi") or subprocess.run(["nvidia-smi", "-L"], check=False).returncode:
        (session.error if "cupy" in sys.argv else session.skip)("there is no CUDA device")
    session.install("-e", ".[test,cuda12]")
    session.run("pytest", "-q", "--backend", "cupy", *session.posargs)


@nox.session(python=OLDEST_PYTHON, venv_backend="uv")
def oldest(session):
    """The tests on the oldest versions that the package allows. It needs uv."""
    session.install("--resolution", "lowest-direct", "-e", ".[test]")
    # Without this, scikit-learn 1.6 cannot import its estimator checks beside array-api-compat.
    session.run(*PYTEST, *session.posargs, env={"SCIPY_ARRAY_API": "1"})


@nox.session(python=PYTHON)
def bench(session):
    """`python -m bench`, with the arguments after `--`."""
    session.install("-e", ".[bench,dask,onnx]")
    session.run("python", "-m", "bench", *session.posargs)
