"""A made-up shop's REST API, for the guides. It keeps everything in memory, so a restart undoes every refund."""

import argparse
import contextlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any
from urllib.parse import parse_qs, urlsplit

TOKEN = "sample-token"
ORDERS: list[dict[str, Any]] = [
    {"id": 1041, "customer": "Marcus Bell", "status": "delivered", "total": 75},
    {"id": 1042, "customer": "Ada Lindqvist", "status": "late", "total": 40},
    {"id": 1043, "customer": "Ravi Menon", "status": "late", "total": 640},
    {"id": 1044, "customer": "Jonas Weber", "status": "late", "total": 980},
]
refunds: list[dict[str, Any]] = []


class Shop(BaseHTTPRequestHandler):
    lose_replies = False

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self.has_token():
            self.reply(401, {"message": "the token is wrong"})
        elif url.path == "/orders":
            wanted = parse_qs(url.query).get("status")
            self.reply(200, [order for order in ORDERS if not wanted or order["status"] in wanted])
        elif url.path == "/refunds":
            self.reply(200, refunds)
        elif found := [order for order in ORDERS if url.path == f"/orders/{order['id']}"]:
            self.reply(200, found[0])
        else:
            self.reply(404, {"message": "no such order"})

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.has_token():
            return self.reply(401, {"message": "the token is wrong"})
        if self.path != "/refunds":
            return self.reply(404, {"message": "no such route"})
        try:
            asked = json.loads(body)
            refund = {"id": f"R{len(refunds) + 1}", "order_id": asked["order_id"], "amount": asked["amount"]}
        except (ValueError, KeyError, TypeError):
            return self.reply(400, {"message": "a refund needs order_id and amount"})
        refunds.append(refund)
        if not self.lose_replies:
            self.reply(201, refund)

    def has_token(self) -> bool:
        return self.headers.get("Authorization") == f"Bearer {TOKEN}"

    def reply(self, status: int, value: object) -> None:
        body = json.dumps(value).encode() + b"\n"
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--lose-replies", action="store_true", help="make each refund, then hang up without a reply")
    args = parser.parse_args()
    Shop.lose_replies = args.lose_replies
    with HTTPServer(("127.0.0.1", args.port), Shop) as server, contextlib.suppress(KeyboardInterrupt):
        print(f"The shop is at http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
