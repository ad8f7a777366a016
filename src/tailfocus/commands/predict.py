import sys
from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from tailfocus.predictor import Predictor
from tailfocus.runs import write_csv

HEADER = ("path", "label", "confidence", "label_2", "confidence_2", "label_3", "confidence_3")


def main(run: Path, paths: list[str], out: Path, raw: bool, trust: list[str]) -> None:
    predictor = Predictor(run, raw, trust)
    predictor.run.check_output(out, ".csv")
    written = failed = 0

    def rows() -> Iterator[list[object]]:
        nonlocal written, failed
        yield [*HEADER[: 1 + 2 * len(predictor.classes)]]
        for path, ranking, error in tqdm(predictor.predict(*paths), unit=" images", leave=False, disable=None):
            if error is None:
                written += 1
                yield [path, *(cell for label, chance in ranking for cell in (label, f"{chance:.6f}"))]
            else:
                failed += 1
                tqdm.write(f"cannot read {path}: {error}", sys.stderr)
        if not written:
            raise ValueError("none of the files could be read; nothing was written")

    write_csv(out, rows())
    print(f"Wrote {written:,} predictions to {out}. {predictor.describe()}")
    if failed:
        raise ValueError(f"could not read {failed:,} of {written + failed:,} files")
