"""Stands in for `docker compose -f FILE run --build --rm SERVICE [ARGUMENT...]` where there is no Docker engine.

Compose itself reads the file. buildah then runs the service's command in the container $CONTAINER, with the service's
user, volumes and environment. It gives it no GPU, no limits and no network of its own.
"""

import json
import os
import subprocess
import sys
from typing import Any

# For a check, W&B must call nothing but the loopback server.
ALSO_PASSED_ON = ("WANDB_ERROR_REPORTING", "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL")


def read_service(file: str, name: str) -> dict[str, Any]:
    """The service as Compose resolves it here and now."""
    resolved = subprocess.check_output(["docker", "compose", "-f", file, "config", "--format", "json"])
    return json.loads(resolved)["services"][name]


def buildah_command(service: dict[str, Any], arguments: list[str]) -> list[str]:
    """The command that runs it."""
    command = ["buildah", "run", "--user", "0", "--cap-add", "CAP_SYS_ADMIN"]  # for `unshare`, which then drops both
    for volume in service["volumes"]:
        command += ["--volume", f"{volume['source']}:{volume['target']}"]
    environment = service["environment"] | {name: os.environ.get(name) for name in ALSO_PASSED_ON}
    for name, value in environment.items():
        if value is not None:
            command += ["--env", f"{name}={value}"]

    # Without an engine buildah makes no namespace for process ids, so `unshare` makes the command process 1.
    user, group = service["user"].split(":")
    command += [os.environ["CONTAINER"], "--", "unshare", "--setuid", user, "--setgid", group]
    if not service.get("init"):
        command += ["--pid", "--fork", "--mount-proc"]
    return [*command, *service["entrypoint"], *(arguments or service["command"] or [])]


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["-f", file, "run", "--build", "--rm", name, *arguments]:
            os.execvp("buildah", buildah_command(read_service(file, name), arguments))
        case _:
            sys.exit(__doc__)
