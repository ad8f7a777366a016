"""Just enough of W&B's API, on loopback, for a run and a sweep agent."""

import gzip
import json
import os
import re
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

from product import serving

KEY = "5ec2e7" + "0" * 34


@contextmanager
def wandb_server(home, sweep_file="", trials=(), status=200):
    """Yields the environment that points W&B at it, and the summary of each run by id."""
    waiting, summaries = [*trials], defaultdict(dict)

    def answer(operation, variables):
        if operation == "UpsertBucket":
            project = {"id": "p", "name": "p", "entity": {"id": "e", "name": "e"}}
            bucket = {"id": "b", "name": variables.get("name"), "displayName": "d", "config": "{}", "project": project}
            return {"upsertBucket": {"bucket": bucket, "inserted": True}}
        if operation == "CreateAgent":
            return {"createAgent": {"agent": {"id": "agent"}}}
        if operation == "Heartbeat":
            idle = waiting and not json.loads(variables["runState"])
            commands = [waiting.pop(0)] if idle else []
            return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(commands)}}
        if operation == "SweepWithRuns":
            sweep = {"id": "s", "name": "s", "state": "RUNNING", "config": sweep_file}
            return {"project": {"sweep": sweep | {"runs": {"edges": []}}}}
        if operation == "CreateRunFiles":
            files = [{"name": name, "uploadUrl": f"{url}/upload"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}
        if operation == "CreateArtifact":  # "already there"
            artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
            return {"createArtifact": {"artifact": artifact}}
        viewer = {"id": "u", "entity": "e", "username": "e", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "project": None, "model": {"id": "p", "name": "p", "bucket": None}}

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            request = json.loads(gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body)
            reply = {}
            if "query" in request:
                operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
                reply = {"data": answer(operation, request.get("variables"))}
            for line in request.get("files", {}).get("wandb-summary.json", {}).get("content", []):
                summaries[self.path.split("/")[-2]] |= json.loads(line)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def do_PUT(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.send_response(200)
            self.end_headers()

        def do_GET(self):
            self.send_error(404)

    with serving(Handler) as url:
        ours = {"WANDB_BASE_URL": url, "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": url, "WANDB_API_KEY": KEY}
        environment = {name: value for name, value in os.environ.items() if name != "WANDB_MODE"}
        yield environment | ours | {"HOME": str(home)}, summaries
