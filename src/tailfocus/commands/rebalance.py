"""`tailfocus rebalance`: classifier re-training, into a new run folder."""

import shlex
import time
from pathlib import Path
from typing import Any
from uuid import uuid4

import torch

from tailfocus.build.training import make_chooser
from tailfocus.runs import tensor_files
from tailfocus.inference import outputs
from tailfocus.engine.results import final_results
from tailfocus.job import finish, split_rows
from tailfocus.numpy_nn.balanced_head import fit_balanced_head
from tailfocus.config.overrides import overridden
from tailfocus.predictor import Predictor
from tailfocus.report.terminal import print_run
from tailfocus.runs import Refused, Run
from tailfocus.config.settings import Config

RECIPE: dict[str, Any] = {"steps": 1000, "lr": 0.1, "batch_size": 256}
DECAYS = (0.01, 0.001, 0.1, 1.0)  # chosen on validation data; the first where there is too little


def main(run: Path, overrides: list[str], out: Path, trust: list[str]) -> None:
    source, new = Predictor(run, trust=trust), Run(out)
    # A tau given for the old head would correct the balanced one twice.
    changes = {"rebalance": RECIPE, "logger": None, "correction": {"tau": None}}
    config = overridden(source.config, overrides, ("data.root",)) | changes
    new.check_belongs_to(config)
    with new.lock():
        if new.started and new.origin().get("parent") != source.run.origin()["id"]:
            raise Refused(f"{new.folder} was made from another run; use a new folder")
        if not new.finished:
            _rebalance(source, new, config, overrides)
    print_run(new.metrics(), new.folder)


def _rebalance(source: Predictor, new: Run, config: Config, overrides: list[str]) -> None:
    started, network, data = time.monotonic(), source.network, source.own_data(*overrides)
    train, chooser = data.sets["train"], make_chooser(config, data, default=0.0)
    features = outputs(network, train, features=True).numpy()
    heads = [
        fit_balanced_head(features, train.labels, seed=config["seed"], weight_decay=decay, **RECIPE)
        for decay in (DECAYS if chooser.enough else DECAYS[:1])
    ]
    head = heads[0]
    if chooser.enough:
        val = data.sets["val"]
        held_out, labels = outputs(network, val, features=True).numpy(), torch.from_numpy(val.labels)
        head = max(heads, key=lambda each: chooser.choose(torch.from_numpy(each.forward(held_out, False)), labels)[1])
    network.head = torch.nn.Linear(*head.W.shape)
    network.head.load_state_dict({"weight": torch.from_numpy(head.W.T), "bias": torch.from_numpy(head.b[0])})
    metrics, logits = final_results(network, data, chooser, source.device)
    metrics |= {key: source.metrics[key] for key in ("selected_epoch", "selection")}
    metrics["seconds"] = round(source.metrics["seconds"] + time.monotonic() - started, 2)

    parent = source.run.origin()
    command = shlex.join(["tailfocus", "rebalance", str(source.run.folder), *overrides, "--out", str(new.folder)])
    new.start(config, parent | {"command": command, "id": uuid4().hex[:12], "parent": parent["id"]}, split_rows(data))
    new.write_history(source.run.history())
    weights = {"epoch": metrics["selected_epoch"], "state_dict": network.state_dict(prefix="network.")}
    for file in (new.best_checkpoint, new.last_checkpoint):
        tensor_files.save(weights, file)
    finish(new, data, metrics, logits)
