"""Starts a run on `pae serve`, follows its events and approves its plan. Set PAE_TOKEN to the server's token."""

import json
import os
from http.client import HTTPResponse
from urllib.request import Request, urlopen


def call(path: str, body: object = None) -> HTTPResponse:
    url = os.environ.get("PAE_URL", "http://127.0.0.1:7420") + path
    headers = {"Authorization": f"Bearer {os.environ['PAE_TOKEN']}", "Content-Type": "application/json"}
    response: HTTPResponse = urlopen(Request(url, json.dumps(body).encode() if body else None, headers))
    return response


job = {"plan": "customer_report", "inputs": {"name": "Ada Lindqvist"}, "review": True}
run = "/v1/runs/" + json.load(call("/v1/runs", job))["run_id"]
for event in (json.loads(line[5:]) for line in call(f"{run}/events") if line.startswith(b"data:")):
    if event["event"] == "asked":
        call(f"{run}/requests/{event['request']['id']}", {"answer": "approve"})
    elif event["event"] == "step":
        print(event["step"]["id"], event["step"]["status"])
print(json.load(call(run))["answer"])
