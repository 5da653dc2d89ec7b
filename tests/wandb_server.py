"""A stand-in for the W&B service, on loopback, with as much of its protocol as the real client needs from us."""

import gzip
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _StandIn(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body)
        reply = self._stream(request) if self.path.endswith("file_stream") else self._query(request)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    def do_PUT(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()

    def _stream(self, request):
        history = request.get("files", {}).get("wandb-history.jsonl", {})
        self.server.rows += map(json.loads, history.get("content", []))
        if request.get("complete"):
            self.server.exit_codes.append(request["exitcode"])
        return {}

    def _query(self, request):
        self.server.requests.append(request)
        query, variables = request["query"], request.get("variables") or {}
        if "upsertView" in query:
            if variables["projectName"] != "rlnlp":
                return {"errors": [{"message": "no such project"}]}
            return {"data": {"upsertView": {"view": {"id": "1", "name": variables["name"]}}}}
        if "upsertBucket" in query:
            project = {"id": "1", "name": "rlnlp", "entity": {"id": "1", "name": "someone"}}
            return {"data": {"upsertBucket": {"bucket": {"id": "1", "name": variables["name"], "project": project}}}}
        if "createRunFiles" in query:
            files = [{"name": name, "uploadUrl": f"{self.server.url}/files"} for name in variables["files"]]
            return {"data": {"createRunFiles": {"runID": "1", "uploadHeaders": [], "files": files}}}
        if "artifact" in query.lower():
            return {"errors": [{"message": "this server keeps no artifacts"}]}
        if "RunResumeStatus" in query:
            return {"data": {"model": {"id": "1", "name": "rlnlp", "bucket": self._earlier_run(variables["name"])}}}
        return {"data": {"viewer": {"id": "1", "entity": "someone", "username": "someone"}}}

    def _earlier_run(self, name):
        if not (rows := self.server.rows):
            return None
        return {
            "id": "1",
            "name": name,
            "config": "{}",
            "wandbConfig": '{"t": 1}',
            "summaryMetrics": json.dumps(rows[-1]),
            "historyTail": json.dumps([json.dumps(rows[-1])]),
            "historyLineCount": len(rows),
            "eventsTail": "[]",
            "eventsLineCount": 0,
            "logLineCount": 0,
        }

    def log_message(self, *_):
        pass


@contextmanager
def wandb_server():
    """It keeps the GraphQL `requests`, and the history `rows` and `exit_codes` of one run."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _StandIn) as server:
        server.requests, server.rows, server.exit_codes = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
