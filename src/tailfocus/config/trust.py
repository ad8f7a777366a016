"""A run folder may come from anyone, so its config may not name just any code."""

import re
from collections.abc import Collection

from tailfocus.config.options import shipped
from tailfocus.config.settings import Config, targets
from tailfocus.errors import BadInput

# Stock parts that only compute: none runs a command or writes where it is told to.
STOCK = re.compile(
    r"torch\.nn\.\w+Loss"
    r"|torch\.optim\.(lr_scheduler\.)?[A-Z]\w+"
    r"|torchvision\.transforms\.(v2\.)?[A-Z]\w+"
    r"|torchvision\.models\.[a-z]\w+"
    r"|pytorch_lightning\.callbacks\.(\w+Monitor|\w+ProgressBar|\w*ModelSummary|\w*WeightAveraging|\w+Scheduler|Timer)"
)


def untrusted(config: Config) -> list[str]:
    """The `_target_`s that are neither stock nor named in `conf/`."""
    named = targets(shipped())
    found = [str(target) for target in targets(config)]
    return [target for target in dict.fromkeys(found) if target not in named and not STOCK.fullmatch(target)]


def check_trusted(config: Config, trust: Collection[str] = ()) -> None:
    """Refuse an untrusted `_target_`, unless the user vouches for it in `trust`."""
    for target in untrusted(config):
        if target not in trust:
            raise BadInput(f"this run would run {target}; if that is your own code, pass --trust {target}")
    if "${" in str(config) or "'_args_'" in str(config):
        raise BadInput("a run's config must be plain values, but this one holds ${...} or _args_")
