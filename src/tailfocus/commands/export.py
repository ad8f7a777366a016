from pathlib import Path

from tailfocus.errors import quiet_libraries
from tailfocus.predictor import Predictor


def main(run: Path, out: Path, raw: bool, trust: list[str]) -> None:
    quiet_libraries()
    predictor = Predictor(run, raw, trust, accelerator="cpu")
    gap = predictor.export(out)
    print(f"Wrote {out}. {predictor.describe()} Its probabilities are within {gap:.0e} of the checkpoint's.")
