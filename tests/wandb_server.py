"""Just enough of W&B's API, on loopback, for runs, `wandb sync` and a sweep agent. It keeps what it receives."""

import gzip
import json
import os
import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler

from product import serving

KEY = "5ec2e7" + "0" * 34


@dataclass
class ReceivedRun:
    entity: str | None = None
    project: str | None = None
    # The history, by step. A step that is sent again replaces the old one, which is what W&B's client counts on.
    lines: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    exit_code: int | None = None

    @property
    def history(self):
        return [json.loads(self.lines[step]) for step in sorted(self.lines)]

    def receive(self, request):
        files = request.get("files", {})
        for line in files.get("wandb-history.jsonl", {}).get("content", []):
            self.lines[json.loads(line)["_step"]] = line
        for line in files.get("wandb-summary.json", {}).get("content", []):
            self.summary |= json.loads(line)
        if request.get("complete"):
            self.exit_code = request.get("exitcode", 0)

    def resume_status(self):
        """What a client needs to append to the run."""
        tail = [self.lines[max(self.lines)]] if self.lines else []
        counts = {"historyLineCount": len(self.lines), "eventsLineCount": 0, "logLineCount": 0}
        tails = {"historyTail": json.dumps(tail), "eventsTail": "[]", "summaryMetrics": json.dumps(self.summary)}
        return {"id": "b", "name": "b", "config": "{}", "wandbConfig": '{"t": 1}', **counts, **tails}


class Server:
    def __init__(self, sweep_file, trials):
        self.sweep_file = sweep_file
        self.waiting_trials = list(trials)
        self.runs = defaultdict(ReceivedRun)  # by id
        self.url = None
        self.history_limit = None  # with more lines than this in a run, an upload finds the server unavailable

    def answer(self, operation, variables):
        if operation == "UpsertBucket":
            return self.upsert(variables)
        if operation == "RunResumeStatus" and variables["name"] in self.runs:
            return {"model": {"id": "p", "name": "p", "bucket": self.runs[variables["name"]].resume_status()}}
        if operation == "CreateAgent":
            return {"createAgent": {"agent": {"id": "agent"}}}
        if operation == "Heartbeat":
            idle = self.waiting_trials and not json.loads(variables["runState"])
            commands = [self.waiting_trials.pop(0)] if idle else []
            return {"agentHeartbeat": {"agent": {"id": "agent"}, "commands": json.dumps(commands)}}
        if operation == "SweepWithRuns":
            sweep = {"id": "s", "name": "s", "state": "RUNNING", "config": self.sweep_file}
            return {"project": {"sweep": sweep | {"runs": {"edges": []}}}}
        if operation == "CreateRunFiles":
            folder = f"{self.url}/upload/{variables['run']}"
            files = [{"name": name, "uploadUrl": f"{folder}/{name}"} for name in variables["files"]]
            return {"createRunFiles": {"runID": "b", "uploadHeaders": [], "files": files}}
        if operation == "CreateArtifact":  # "already there"
            artifact = {"id": "a", "state": "COMMITTED", "artifactSequence": {"latestArtifact": None}}
            return {"createArtifact": {"artifact": artifact}}
        viewer = {"id": "u", "entity": "e", "username": "e", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "project": None, "model": {"id": "p", "name": "p", "bucket": None}}

    def upsert(self, variables):
        name = variables.get("name")
        if name and name not in self.runs:
            self.runs[name] = ReceivedRun(variables.get("entity"), variables.get("project"))
        project = {"id": "p", "name": "p", "entity": {"id": "e", "name": "e"}}
        bucket = {"id": "b", "name": name, "displayName": "d", "config": "{}", "project": project}
        return {"upsertBucket": {"bucket": bucket, "inserted": True}}

    def stream(self, run_id, request):
        """Takes part of a run, and returns the HTTP status."""
        run = self.runs[run_id]
        run.receive(request)
        if self.history_limit is None or len(run.lines) <= self.history_limit:
            return 200
        run.lines = {step: line for step, line in run.lines.items() if step < self.history_limit}
        run.summary, run.exit_code = {}, None
        return 503


@contextmanager
def wandb_server(home, sweep_file="", trials=(), status=200):
    """Yields the environment that points W&B at it, and the `Server`."""
    server = Server(sweep_file, trials)

    class Handler(BaseHTTPRequestHandler):
        def body(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            return gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body

        def reply(self, status, content):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def do_POST(self):
            body = self.body()
            if self.path.endswith("/file_stream"):
                self.reply(server.stream(self.path.split("/")[-2], json.loads(body)), {})
            elif self.path.endswith("/graphql") and status == 200:
                request = json.loads(body)
                operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
                self.reply(200, {"data": server.answer(operation, request.get("variables"))})
            else:
                self.reply(status, {})

        def do_PUT(self):
            _, _, run_id, name = self.path.split("/", 3)
            server.runs[run_id].files[name] = self.body()
            self.reply(200, {})

        def do_GET(self):
            self.send_error(404)

    with serving(Handler) as server.url:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("WANDB_")}
        environment |= {
            "WANDB_BASE_URL": server.url,
            "WANDB_X_STATS_COREWEAVE_METADATA_BASE_URL": server.url,
            "WANDB_API_KEY": KEY,
            "WANDB_ERROR_REPORTING": "false",
            "HOME": str(home),
        }
        yield environment, server
