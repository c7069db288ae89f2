"""Runs the demo's saved plan through the official MCP SDK, over HTTP and standard I/O, in both eras of the protocol."""

import asyncio
import os
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def run_plan(client: Client) -> None:
    async with client:
        assert [tool.name for tool in (await client.list_tools()).tools] == ["get_run", "customer_report"]
        result = (await client.call_tool("customer_report", {"name": "Ada Lindqvist"})).structured_content
        assert "Lindqvist" in result["answer"], result
        print((await client.call_tool("get_run", {"run_id": result["run_id"]})).structured_content["status"])


async def main() -> None:
    pae, config = sys.argv[1:]
    data = {"PAE_DATA_DIR": os.environ["PAE_DATA_DIR"]}
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {os.environ['PAE_TOKEN']}"}, timeout=90) as http:
        for mode in ("auto", "legacy"):
            await run_plan(Client(streamable_http_client(f"{os.environ['PAE_URL']}/mcp", http_client=http), mode=mode))
            await run_plan(Client(StdioServerParameters(command=pae, args=["mcp", "--config", config], env=data), mode=mode))


asyncio.run(main())
