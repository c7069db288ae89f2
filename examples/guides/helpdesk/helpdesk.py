"""A made-up help desk as an MCP server on standard input and output, for docs/guides/mcp-server.md.

It speaks just enough of the protocol for that guide. Write a real server with one of the MCP SDKs.
"""

import json
import sys
from typing import Any

TICKETS = [
    {"id": 7, "subject": "The scanner drops off the network", "priority": "high"},
    {"id": 8, "subject": "Please resend the invoice", "priority": "low"},
]
TOOLS = [
    {
        "name": "list_tickets",
        "description": "Lists the open tickets, each with its id, subject and priority.",
        "inputSchema": {"type": "object", "properties": {}},
        "annotations": {"readOnlyHint": True},
    },
    {
        "name": "escalate",
        "description": "Passes a ticket to the engineer on call.",
        "inputSchema": {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]},
    },
]


def call(name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    if name == "list_tickets":
        text, failed = json.dumps(TICKETS), False
    elif name == "escalate" and any(ticket["id"] == arguments.get("id") for ticket in TICKETS):
        text, failed = f"Ticket {arguments['id']} is with the engineer on call.", False
    else:
        text, failed = "There is no such tool or ticket.", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def respond(method: str, params: dict[str, Any]) -> dict[str, Any]:
    if method == "initialize":
        server = {"name": "helpdesk", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "ping":
        return {"result": {}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        return {"result": call(params["name"], params.get("arguments") or {})}
    return {"error": {"code": -32601, "message": "Method not found"}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = respond(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
