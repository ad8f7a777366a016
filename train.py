"""`python train.py loss=focal trainer.accelerator=gpu`: `tailfocus train`, with the conf/ beside this file."""

import sys
from pathlib import Path

from tailfocus.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]], conf=str(Path(__file__).resolve().parent / "conf"))
