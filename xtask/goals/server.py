"""A stdio MCP server over fictional records: `python3 server.py FOLDER`.

FOLDER holds `data.json`, which has the tables, and `tools.json`, which gives each tool a table and an action:
`get` finds one row, `list` filters the rows, and `add` appends one, in memory only.
"""

import json
import sys
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


def schema_of(values: list[Any]) -> Json:
    """The JSON Schema of values that share a shape."""
    if isinstance(values[0], dict):
        fields = {key: schema_of([value[key] for value in values]) for key in values[0]}
        return {"type": "object", "properties": fields, "required": list(fields)}
    if isinstance(values[0], list):
        return {"type": "array", "items": schema_of([item for value in values for item in value])}
    types = sorted({TYPES[type(value)] for value in values})
    return {"type": types[0] if len(types) == 1 else types}


def listing(tool: Json, rows: list[Json]) -> Json:
    return {"count": len(rows), tool["table"]: rows}


def describe(name: str, tool: Json, rows: list[Json]) -> Json:
    return {
        "name": name,
        "description": tool["description"],
        "inputSchema": {
            "type": "object",
            "properties": tool["params"],
            "required": tool["required"],
            "additionalProperties": False,
        },
        "outputSchema": schema_of([listing(tool, rows)] if tool["action"] == "list" else rows),
        "annotations": {"readOnlyHint": tool["action"] != "add"},
    }


def matches(field: str, held: Any, wanted: Any) -> bool:
    """A name matches by some of its words, and anything else whole. Letter case is ignored."""
    held, wanted = str(held).casefold(), str(wanted).casefold().strip()
    return set(wanted.split()) <= set(held.split()) if field == "name" else held == wanted


def call(tool: Json, tables: Json, arguments: Json) -> Json:
    arguments = {key: value for key, value in arguments.items() if value is not None}
    if not set(tool["required"]) <= set(arguments) <= set(tool["params"]):
        raise ValueError(f"the parameters are {list(tool['params'])}, and {tool['required']} are required")
    for key, table in tables.items():
        id_field = next(iter(table[0]))
        if id_field in arguments and not any(matches(id_field, row[id_field], arguments[id_field]) for row in table):
            raise ValueError(f"none of the {key} has the {id_field} {arguments[id_field]!r}")

    rows = tables[tool["table"]]
    if tool["action"] == "add":
        row = dict.fromkeys(rows[0]) | tool["defaults"] | arguments
        row[next(iter(row))] = f"NEW-{len(rows) + 1}"
        rows.append(row)
        return row
    found = [row for row in rows if all(matches(key, row[key], value) for key, value in arguments.items())]
    if tool["action"] == "list":
        return listing(tool, found)
    if len(found) != 1:
        raise ValueError(f"{len(found)} {tool['table']} match {arguments}")
    return found[0]


def answer(method: str, params: Json, tools: Json, tables: Json) -> Json:
    match method:
        case "initialize":
            info = {"name": "goals", "version": "1"}
            return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
        case "ping":
            return {"result": {}}
        case "tools/list":
            return {"result": {"tools": [describe(name, tool, tables[tool["table"]]) for name, tool in tools.items()]}}
        case "tools/call" if params.get("name") in tools:
            try:
                value = call(tools[params["name"]], tables, params.get("arguments") or {})
            except ValueError as error:
                return {"result": {"content": [{"type": "text", "text": str(error)}], "isError": True}}
            return {"result": {"content": [{"type": "text", "text": json.dumps(value)}], "structuredContent": value}}
    return {"error": {"code": -32601, "message": "no such method or tool"}}


def main() -> None:
    tools, tables = (json.loads(Path(sys.argv[1], name).read_bytes()) for name in ("tools.json", "data.json"))
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:
            reply = answer(request["method"], request.get("params") or {}, tools, tables)
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"]} | reply), flush=True)


if __name__ == "__main__":
    main()
