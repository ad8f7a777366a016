"""W&B: online when the user is logged in, otherwise offline. It never prompts, and never costs the run."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import wandb
from pytorch_lightning.loggers import WandbLogger

from tailfocus.errors import note

CONNECT_SECONDS, UPLOAD_SECONDS = 15, 60
MAX_ROWS = 10_000  # of a W&B table


@contextmanager
def _harmless(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        note(f"W&B could not {action} ({error}). The run folder has all results.")


class WandbRun(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        with _harmless("log"):
            super().log_metrics(metrics, step)

    def log_tables(self, metrics: dict[str, Any]) -> None:
        classes = metrics["classes"]
        with _harmless("log the tables"):
            counts = wandb.Table(["class", "images"], [*map(list, zip(classes, metrics["train_counts"], strict=True))])
            charts: dict[str, Any] = {"class_counts": wandb.plot.bar(counts, "class", "images", "Training images")}
            for split in filter(metrics.get, ("test", "test_adjusted")):
                columns = {"class": classes, "train_images": metrics["train_counts"], **metrics[split]["per_class"]}
                rows = [*map(list, zip(*columns.values(), strict=True))]
                charts[f"{split}/per_class"] = wandb.Table([*columns], rows)
                if "confusion" in metrics[split]:
                    charts[f"{split}/confusion"] = _confusion_chart(metrics[split]["confusion"], classes, split)
            self.experiment.log(charts)

    def close(self, failed: bool) -> None:
        """Without this the next job of a sweep would log into the same run."""
        with _harmless(f"upload everything; send the rest with: wandb sync {_sync_folder(self.experiment)}"):
            self.experiment.finish(exit_code=int(failed))


def _confusion_chart(matrix: list[list[int]], classes: list[str], title: str) -> Any:
    cells = [(count, true, guess) for true, row in enumerate(matrix) for guess, count in enumerate(row) if count]
    rows = [[classes[true], classes[guess], count] for count, true, guess in sorted(cells, reverse=True)[:MAX_ROWS]]
    columns = ["Actual", "Predicted", "nPredictions"]
    table = wandb.Table([*columns], rows)
    return wandb.plot_table("wandb/confusion_matrix/v1", table, {name: name for name in columns}, {"title": title})


def _sync_folder(run: Any) -> str:
    return shlex.quote(str(Path(run.dir).parent))


def start(
    folder: Path,
    run_id: str,
    config: dict[str, Any],
    sweep: str | None,
    project: str | None = None,
    entity: str | None = None,
    name: str | None = None,
    group: str | None = None,
    mode: str | None = None,
) -> WandbRun | None:
    """Arguments left at None come from W&B's environment variables, or else from the run's and the sweep's folder."""
    mode = mode or os.environ.get("WANDB_MODE") or "online"
    if mode not in ("online", "offline", "disabled"):
        raise ValueError(f"mode must be online, offline or disabled, not {mode!r}")
    settings = wandb.Settings(
        silent=True,
        console="off",
        init_timeout=CONNECT_SECONDS,
        finish_timeout=UPLOAD_SECONDS,
        finish_timeout_raises=True,
    )

    def init(mode: Any) -> Any:
        return wandb.init(
            project=project or os.environ.get("WANDB_PROJECT", "tailfocus"),
            entity=entity,
            name=name or os.environ.get("WANDB_NAME", folder.name),
            group=group or os.environ.get("WANDB_RUN_GROUP", sweep),
            id=run_id,
            resume="allow" if mode == "online" else None,
            dir=folder,
            config=config,
            mode=mode,
            settings=settings,
            reinit="finish_previous",
        )

    with _harmless("start"):
        wandb.setup(wandb.Settings(silent=True))
        run, why = None, ""
        if mode == "online":
            try:
                run, why = init(mode) if wandb.login(prompt=False, verify=False) else None, " (not logged in)"
            except Exception as error:
                why = f" (could not connect: {str(error).splitlines()[0]})"
                wandb.teardown()  # the failed attempt still holds the run's id
                wandb.setup(wandb.Settings(silent=True))
        run = run or init("disabled" if mode == "disabled" else "offline")
        run.define_metric("*", step_metric="epoch")
        if run.offline:
            note(f"W&B is offline{why}. To upload: wandb sync {_sync_folder(run)}")
        elif run.url:
            note(f"W&B: {run.url}")
        return WandbRun(experiment=run, save_dir=folder)
    return None
