"""The last files of a run."""

from typing import Any

import numpy as np

from tailfocus.data.sets import ImageSet
from tailfocus.metrics.outputs import Outputs
from tailfocus.metrics.prior import log_prior
from tailfocus.metrics.results import Results
from tailfocus.report.run_page import run_page
from tailfocus.runs import tensor_files
from tailfocus.runs.folder import Run


def finish(
    run: Run, results: Results, best: dict[str, Any], history: list[dict[str, Any]], test: Outputs, images: ImageSet
) -> None:
    """Write the checkpoint `best`, the history, the predictions, the report on the test `images`, and the results."""

    def probabilities(rows: np.ndarray) -> np.ndarray:
        logits = test.logits[rows]
        if results.correction:
            logits = results.correction.apply(logits, log_prior(results.train_counts))
        return logits.softmax(1).numpy()

    tensor_files.save(best, run.best_checkpoint)
    run.write_history(history)
    page = run_page(run.folder.name, run.origin().command, results, history, images, probabilities)
    run.finish(results, test.logits.numpy(), test.labels.numpy(), page)
