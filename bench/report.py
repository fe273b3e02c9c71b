"""Write result rows as Markdown, each as soon as it is measured."""

from collections.abc import Iterable

from .suite import ResultRow, Settings


def format_seconds(seconds: float) -> str:
    for unit, size in (("s", 1.0), ("ms", 1e-3), ("us", 1e-6)):
        if seconds >= size or unit == "us":
            break
    value = seconds / size
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def format_bytes(size: float) -> str:
    return f"{size / 1e6:,.{0 if size >= 1e7 else 1}f} MB"


def format_ratio(ratio: float | None, is_cached: bool = False) -> str:
    if ratio is None:
        return ""
    return f"{ratio:,.{2 if ratio < 10 else 1}f}x" + (" (cached)" if is_cached else "")


class Report:
    """The tables of one run. A row whose columns differ from the previous row's starts a new table."""

    def __init__(self, settings: Settings) -> None:
        self.rows: dict[str, ResultRow] = {}
        self.failures: list[str] = []
        self._settings = settings
        self._suite = ""
        self._columns: list[str] = []

    def write(self, line: str) -> None:
        print(line, flush=True)
        if self._settings.output_file:
            with self._settings.output_file.open("a", encoding="utf-8") as file:
                print(line, file=file)

    def start_section(self, suite: str) -> None:
        self._suite, self._columns = suite, []
        self.write(f"\n## {suite}")

    def add_row(self, name: str, row: ResultRow) -> None:
        self.rows[f"{self._suite}: {name}"] = row
        self._write_cells(
            {"case": name, **row.cells, "target": self._format_targets(row), "notes": "; ".join(row.notes)}
        )

    def add_failure(self, name: str, error: Exception) -> None:
        self.failures.append(f"{self._suite}: {name}")
        columns = self._columns or ["case", "notes"]
        message = " ".join(f"**RAISED** {type(error).__name__}: {error}".split())[:200]
        self._write_cells(dict.fromkeys(columns, "") | {"case": name, "notes": message})

    def write_ranking(self) -> None:
        """List every ratio, the worst first, then the rows without one that missed a target."""
        self.start_section("all ratios, the worst first")
        timed_names = [name for name, row in self.rows.items() if row.ratio is not None]
        missed_names = [
            name for name, row in self.rows.items() if row.ratio is None and not all(row.targets.values())
        ]
        for name in sorted(timed_names, key=lambda name: self.rows[name].ratio) + missed_names:
            row = self.rows[name]
            ratio = format_ratio(row.ratio, row.is_cached)
            baseline = row.cells.get("fastest baseline", "")
            self._write_cells(
                {
                    "case": name,
                    "ratio": ratio,
                    "fastest baseline": baseline,
                    "target": self._format_targets(row),
                }
            )

    def _format_targets(self, row: ResultRow) -> str:
        if self._settings.quick:
            return "; ".join(row.targets)
        return "; ".join(
            f"{text}: {'met' if is_met else '**MISSED**'}" for text, is_met in row.targets.items()
        )

    def _write_cells(self, cells: dict[str, str]) -> None:
        if list(cells) != self._columns:
            self._columns = list(cells)
            self.write("")
            self._write_line(cells)
            self._write_line(["---"] * len(cells))
        self._write_line(cells.values())

    def _write_line(self, cells: Iterable[str]) -> None:
        self.write("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
