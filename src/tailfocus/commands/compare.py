from pathlib import Path

from tailfocus import atomic
from tailfocus.report import comparison_tables
from tailfocus.report.comparison import compare
from tailfocus.report.terminal import print_comparison
from tailfocus.runs import find_runs, write_csv


def main(folders: list[Path], out: Path | None = None, baseline: str | None = None) -> None:
    comparison = compare(find_runs(folders), baseline)
    print_comparison(comparison)
    if not comparison.groups:
        raise ValueError(f"there is no finished run in {', '.join(map(str, folders))}")
    if out:
        from tailfocus.report.comparison_page import comparison_page  # matplotlib is slow to import

        write_csv(out / "compare.csv", comparison_tables.csv_rows(comparison))
        atomic.write(out / "compare.md", comparison_tables.markdown(comparison))
        atomic.write(out / "compare.html", comparison_page(comparison))
        print(f"Page: {out.absolute() / 'compare.html'}")
