"""Run the cases of the selected suites in order, and continue after a case that raises."""

import os
import platform
import traceback
from collections.abc import Sequence
from importlib import import_module

from .report import Report
from .suite import Settings


def run_suites(suites: Sequence[str], settings: Settings) -> int:
    """Print a table for each suite, and return the exit status."""
    report = Report(settings)
    report.write(
        f"{settings.thread_count} threads of {os.cpu_count()}, {platform.system()} {platform.machine()}, "
        f"Python {platform.python_version()}."
        + (" Quick run: all sizes are reduced, so the results are meaningless." if settings.quick else "")
    )
    for suite in suites:
        report.start_section(suite)
        for case in import_module(f".{suite.replace('-', '_')}", __package__).list_cases(settings):
            if settings.name_filter not in case.name:
                continue
            try:
                row = case.measure()
            except Exception as error:
                traceback.print_exc(limit=-4)
                report.add_failure(case.name, error)
            else:
                report.add_row(case.name, row)
    if len(suites) > 1:
        report.write_ranking()
    if report.failures:
        report.write(f"\nRaised: {'; '.join(report.failures)}.")
    elif not report.rows:
        report.write("\nNo case ran: check --only and --data.")
    return int(bool(report.failures) or not report.rows)
