"""Get everything out of a short visit to a GPU: the tests, then the benchmarks, in under 8 minutes.

Needs no network. Results are printed, and written to tests.txt and results.md, as they come. The exit
status is 1 if a test failed, a row raised, or something was left out for lack of time.
"""

import argparse
import contextlib
import importlib.util
import io
import os
import signal
import subprocess
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path

from .gpu_cases import list_cases
from .report import Report
from .suite import Settings

ROOT = Path(__file__).parent.parent
TEST_SECONDS, ALL_SECONDS = 180, 465


def run_tests(report: Report, log: Path) -> bool:
    """The kernels' tests come first. An interrupt, unlike a kill, lets pytest report what has failed."""
    command = [sys.executable, "-u", "-m", "pytest", "--backend", "cupy", "-v", "--tb=short"]
    if importlib.util.find_spec("xdist"):
        command += ["-n", str(min(8, os.cpu_count() or 1))]
    command += [
        "--continue-on-collection-errors",
        "tests/backends",
        "tests/boosting",
        "tests/fit",
        "tests/estimators",
    ]
    report.write(f"\nTesting for at most {TEST_SECONDS} s; the output is in {log}.")
    with log.open("w") as file, subprocess.Popen(command, cwd=ROOT, stdout=file, stderr=file) as tests:
        for seconds, stop in (TEST_SECONDS, lambda: tests.send_signal(signal.SIGINT)), (15, tests.kill):
            try:
                tests.wait(seconds)
            except subprocess.TimeoutExpired:
                report.write("The tests ran out of time.")
                stop()
    last = log.read_text().strip().rpartition("\n")[2].strip("= ")
    report.write(f"Tests {'**FAILED**' if tests.returncode else 'passed'}: {last}")
    return tests.returncode == 0


def run_cases(report: Report, settings: Settings, seconds_left: Callable[[], float]) -> bool:
    def out_of_time(*_: object) -> None:
        raise TimeoutError("no time was left")

    signal.signal(signal.SIGALRM, out_of_time)
    for one in list_cases(settings):
        if settings.name_filter not in one.name:
            continue
        try:
            if seconds_left() < 1:
                out_of_time()
            signal.alarm(int(seconds_left()))
            report.add_row(one.name, one.measure())
        except Exception as error:
            traceback.print_exc(limit=-4)
            report.add_failure(one.name, error)
        finally:
            signal.alarm(0)
    return not report.failures


def main() -> int:
    end = time.monotonic() + ALL_SECONDS
    parser = argparse.ArgumentParser("python -m bench.gpu", description=__doc__)
    add = parser.add_argument
    add("--out", type=Path, default=Path("gpu-results"), metavar="DIR", help="default: gpu-results")
    add("--data", type=Path, metavar="DIRECTORY", help="CSV files on which to compare the GPU with NumPy")
    add("--only", default="", metavar="SUBSTRING", help="skip the tests, and rows whose name lacks this")
    add("--no-tests", action="store_true", help="skip the tests")
    add("--quick", action="store_true", help="tiny sizes: shows that the rows run, and measures nothing")
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"--data: {options.data} is not a directory")

    os.environ["XBOOST_KERNELS"] = "tuned"  # a fallback to the portable kernels must fail, not be timed
    warnings.filterwarnings("error", category=RuntimeWarning, module="xboost")  # and so must eager rounds
    from xboost._backends.cuda.device import get_current_device
    from xboost._estimators.versions import show_versions

    try:
        get_current_device()
    except (ImportError, RuntimeError) as error:
        sys.exit(f"This command needs a GPU. {error}")
    options.out.mkdir(parents=True, exist_ok=True)
    settings = Settings(
        options.data,
        options.only,
        os.cpu_count() or 1,
        quick=options.quick,
        output_file=options.out / "results.md",
    )
    report = Report(settings)
    with contextlib.redirect_stdout(io.StringIO()) as versions:
        show_versions()
    report.write(f"```\n{versions.getvalue()}```")
    passed = options.no_tests or bool(options.only) or run_tests(report, options.out / "tests.txt")
    report.start_section("gpu")
    if not options.data:
        report.write("\nWithout --data, no model is compared with NumPy's on real tables.")
    return int(not (run_cases(report, settings, lambda: end - time.monotonic()) and passed))


if __name__ == "__main__":
    sys.exit(main())
