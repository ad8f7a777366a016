import json
from pathlib import Path

from tailfocus import atomic
from tailfocus.predictor import Predictor
from tailfocus.report.terminal import print_scores


def main(run: Path, overrides: list[str], trust: list[str], out: Path | None) -> None:
    predictor = Predictor(run, trust=trust)
    if out:
        predictor.run.check_output(out, ".json")
    scores = predictor.evaluate(*overrides)
    print_scores(scores)
    if out:
        atomic.write(out, json.dumps(scores, allow_nan=False))
