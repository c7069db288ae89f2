"""Starts a run on `pae serve`, follows its events and approves its plan. Set PAE_TOKEN to the server's token."""

import json
import os
from urllib.request import Request, urlopen

runs = os.environ.get("PAE_URL", "http://127.0.0.1:7420") + "/v1/runs"
headers = {"Authorization": f"Bearer {os.environ['PAE_TOKEN']}", "Content-Type": "application/json"}

job = {"plan": "customer_report", "inputs": {"name": "Ada Lindqvist"}, "review": True}
run = runs + "/" + json.load(urlopen(Request(runs, json.dumps(job).encode(), headers)))["run_id"]

stream = urlopen(Request(f"{run}/events", headers=headers))
for event in (json.loads(line[5:]) for line in stream if line.startswith(b"data:")):
    if event["event"] == "asked":
        urlopen(Request(f"{run}/requests/{event['request']['id']}", b'{"answer": "approve"}', headers))
    elif event["event"] == "step":
        print(event["step"]["id"], event["step"]["status"])

print(json.load(urlopen(Request(run, headers=headers)))["answer"])
