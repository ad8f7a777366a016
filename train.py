"""Train a classifier: `python train.py loss=focal trainer.accelerator=gpu`. `--help` lists the options in conf/.

Two files to read next:

    src/tailfocus/training.py      a run from top to bottom: data, network, loss, module, Trainer, fit, test, results
    src/tailfocus/classifier.py    the LightningModule: the training step, and what is logged
"""

import sys
from pathlib import Path

from tailfocus.cli import main

if __name__ == "__main__":
    conf = Path(__file__).resolve().parent / "conf"
    main(["train", *sys.argv[1:]], conf=str(conf))
