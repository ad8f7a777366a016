"""The commands after training, and long sweeps."""

import shutil
import time

import numpy as np
import torch
import yaml
from PIL import Image

from benchmarks.measure import TAILFOCUS, TRAIN, heading, peak_memory, row, timed
from tailfocus.data.sets import ImageSet, Splits
from tailfocus.metrics.correction import TauChooser
from tailfocus.metrics.evaluation import choose_correction, evaluate
from tailfocus.metrics.outputs import Outputs
from tailfocus.report.answers import Answers
from tailfocus.report.run_page import run_page
from tailfocus.runs import Run


def after(options):
    heading("After training on 12,000 images", "Classes", "Command", "Seconds")
    rng = np.random.default_rng(0)
    for classes in (10, 1000):
        images, labels = rng.integers(256, size=(22_000, 32, 32, 3), dtype=np.uint8), np.arange(22_000) % classes
        np.savez(
            "a.npz", x_train=images[:12_000], y_train=labels[:12_000], x_test=images[12_000:], y_test=labels[12_000:]
        )
        run = Run(f"run{classes}")
        timed(*TRAIN, "data=arrays", "data.root=a.npz", "debug=one_batch", f"hydra.run.dir={run.folder}")
        for command in ("evaluate", f"rebalance --out new{classes}", "export --out a.onnx", "export --out a.pt2"):
            row(classes, f"`{command}`", timed(*TAILFOCUS, *command.split(), run.folder).seconds)

        test = ImageSet.of(images[12_000:], labels[12_000:])
        answers = Answers(test, rng.integers(classes, size=len(test)), rng.random(len(test)), rng.random(len(test)))
        results, start = run.results(), time.perf_counter()
        run_page("", "", results, run.history(), Splits(results.classes, {"test": test}), {"test": answers})
        row(classes, "`report.html`", time.perf_counter() - start)

        config = run.config()
        for index in range(200):
            copy = Run(f"many{classes}/{index}")
            copy.folder.mkdir(parents=True)
            copy.origin_file.hardlink_to(run.origin_file)
            copy.metrics_file.hardlink_to(run.metrics_file)
            copy.predictions_file.hardlink_to(run.predictions_file)
            if run.summary_file.exists():
                copy.summary_file.hardlink_to(run.summary_file)
            changes = {"seed": index % 5, "loss": config["loss"] | {"gamma": index // 5 / 10}}
            copy.config_file.write_text(yaml.safe_dump(config | changes))
        row(classes, "`compare`, 200 runs", timed(*TAILFOCUS, "compare", f"many{classes}", "--out", "out").seconds)
        shutil.rmtree(f"many{classes}")


def scoring(options):
    heading("Choosing the correction and scoring, with intervals", "Images in val and in test", "Classes", "Seconds")
    for count, classes in ((10_000, 10), (100_000, 10), (1_000_000, 10), (10_000, 1000), (100_000, 1000)):
        labels = torch.arange(count) % classes
        outputs = Outputs(torch.randn(count, classes), labels, groups=np.arange(count) // 3)
        counts, start = list(range(10, 10 + classes)), time.perf_counter()
        correction, _ = choose_correction(outputs, counts, TauChooser())
        evaluate(list(map(str, range(classes))), counts, correction, {"val": outputs, "test": outputs})
        row(f"{count:,}", f"{classes:,}", time.perf_counter() - start)


def many_predictions(folder, count, classes):
    """A real run on noise, whose stored predictions are swapped for `count` simulated ones."""
    rng = np.random.default_rng(0)
    pixels = rng.integers(256, size=(2 * classes, 8, 8), dtype=np.uint8)
    np.savez("a.npz", x=pixels, y=np.arange(2 * classes) % classes)
    data = "data=arrays data.root=a.npz data.twins=false data.folds=2 data.test_fraction=0"
    timed(*TRAIN, *data.split(), "trainer.max_epochs=1", "logger=none", f"hydra.run.dir={folder}")

    labels = np.arange(count) // (count // classes)
    logits = 3 * rng.standard_normal((count, classes), np.float32)
    logits[np.arange(count), labels] += 10
    np.savez(Run(folder).predictions_file, val_logits=logits, val_labels=labels, val_groups=np.arange(count) // 2)


def decisions(options):
    many_predictions("decided", 200_000, 1000)
    Image.new("L", (8, 8)).save("one.png")
    heading("1,000 classes and 200,000 stored predictions", "Command", "Options", "Seconds", "Peak own memory (MB)")
    for command, *arguments in (["predict", "one.png", "--out", "out.csv"], ["evaluate"]):
        for asked in ("", "--recall 0.9", "--prior 0=0.5 --recall 0.9"):
            measured = peak_memory(*TAILFOCUS, command, "decided", *arguments, *asked.split())
            row(f"`{command}`", f"`{asked}`" if asked else "None", measured.seconds, measured.own_megabytes)


def sweep(options):
    heading("A sweep on digits in one process, with W&B", "Jobs", "Seconds", "Peak own memory (MB)")
    for jobs in (5, 30):
        command = [*TRAIN, "-m", "data=digits", "trainer.max_epochs=2", f"seed=range({jobs})"]
        row(jobs, timed(*command).seconds, peak_memory(*command).own_megabytes)
