"""Time xboost against scikit-learn, LightGBM, XGBoost and CatBoost, and print Markdown tables.

All libraries use the same threads, depth and rounds. Times include binning and input validation. A ratio is
the fastest baseline's time divided by xboost's, so higher is better. "~" marks a time that is extrapolated
from part of the job. The exit status is 1 if a case raised; a missed target is only reported.
"""

import argparse
import os
import sys
from pathlib import Path

from .runner import run_suites
from .suite import Settings

SUITES = (
    "fit",
    "features",
    "categories",
    "frames",
    "predict",
    "batch",
    "accuracy",
    "time-to-accuracy",
    "scaling",
)


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    add_argument = parser.add_argument
    add_argument("suites", nargs="*", default=["fit"], metavar="SUITE", help=f"{', '.join(SUITES)}, or all")
    add_argument(
        "--data",
        dest="data_directory",
        type=Path,
        metavar="DIRECTORY",
        help="CSV files with a header row and the label in the last column",
    )
    add_argument(
        "--only",
        dest="name_filter",
        default="",
        metavar="SUBSTRING",
        help="run the cases whose name contains SUBSTRING",
    )
    add_argument(
        "--threads",
        dest="thread_count",
        type=int,
        default=2,
        metavar="COUNT",
        help="threads per library (default: 2)",
    )
    add_argument("--quick", action="store_true", help="smoke test with tiny sizes; times are meaningless")
    add_argument(
        "--ours", dest="reuse_baselines", action="store_true", help="reuse the baselines' cached results"
    )
    add_argument(
        "--no-memory", dest="measure_memory", action="store_false", help="do not measure peak memory"
    )
    add_argument(
        "--out", dest="output_file", type=Path, metavar="FILE", help="also append the tables to FILE"
    )
    options = vars(parser.parse_args())
    suites = [
        name for argument in options.pop("suites") for name in (SUITES if argument == "all" else [argument])
    ]
    settings = Settings(**options)

    for name in suites:
        if name not in SUITES:
            parser.error(f"unknown suite {name!r}; expected one of {', '.join(SUITES)}, all")
    if settings.data_directory and not settings.data_directory.is_dir():
        parser.error(f"--data: {settings.data_directory} is not a directory")
    if settings.thread_count < 1:
        parser.error(f"--threads must be at least 1, got {settings.thread_count}")

    # HistGradientBoosting has no parameter for its thread count. OpenMP reads this variable at load time.
    os.environ["OMP_NUM_THREADS"] = str(settings.thread_count)
    return run_suites(suites, settings)


if __name__ == "__main__":
    sys.exit(main())
