"""A run folder may come from anyone, so its config may not name just any code."""

import re
from collections.abc import Iterable

from tailfocus.config.options import shipped
from tailfocus.config.settings import Config, targets
from tailfocus.errors import BadInput

# Stock parts that only compute: none runs a command or writes where it is told to.
STOCK = re.compile(
    r"torch\.nn\.\w+Loss"
    r"|torch\.optim\.(lr_scheduler\.)?[A-Z]\w+"
    r"|torchvision\.transforms\.(v2\.)?[A-Z]\w+"
    r"|torchvision\.models\.[a-z]\w+"
)


def check_trusted(config: Config, trust: Iterable[str] = ()) -> None:
    """Refuse a `_target_` that is neither stock, nor named in `conf/`, nor vouched for in `trust`."""
    allowed = {*targets(shipped()), *trust}
    for target in targets(config):
        is_allowed = isinstance(target, str) and (target in allowed or STOCK.fullmatch(target))
        if not is_allowed:
            raise BadInput(f"this run would run {target}; if that is your own code, pass --trust {target}")
    if "${" in str(config) or "'_args_'" in str(config):
        raise BadInput("a run's config must be plain values, but this one holds ${...} or _args_")
