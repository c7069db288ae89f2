"""A server made with the official MCP SDK, which is its own authorization server. It prints its port.

The SDK checks PKCE, the redirect and the resource. This only keeps the grants, and approves every login at once.
Access tokens last for the seconds given as the argument, and a refresh token is good for one use.
"""

import secrets
import socket
import sys
import time

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken


class Grants:
    def __init__(self, lifetime: int) -> None:
        self.lifetime = lifetime
        self.clients: dict[str, Client] = {}
        self.codes: dict[str, AuthorizationCode] = {}
        self.access: dict[str, AccessToken] = {}
        self.refresh: dict[str, RefreshToken] = {}
        self.refreshes = 0

    async def get_client(self, client_id: str) -> Client | None:
        return self.clients.get(client_id)

    async def register_client(self, client_info: Client) -> None:
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(code=code, client_id=client.client_id, expires_at=time.time() + 600, **asked)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client: Client, code: str) -> AuthorizationCode | None:
        return self.codes.get(code)

    async def exchange_authorization_code(self, client: Client, code: AuthorizationCode) -> OAuthToken:
        return self.issue(self.codes.pop(code.code))

    async def load_refresh_token(self, client: Client, token: str) -> RefreshToken | None:
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client: Client, token: RefreshToken, scopes: list[str]) -> OAuthToken:
        self.refreshes += 1
        return self.issue(self.refresh.pop(token.token))

    async def load_access_token(self, token: str) -> AccessToken | None:
        return self.access.get(token)

    def issue(self, grant: AuthorizationCode | RefreshToken) -> OAuthToken:
        access, refresh = f"access-{secrets.token_hex()}", f"refresh-{secrets.token_hex()}"
        terms = grant.model_dump(include={"client_id", "scopes", "resource"})
        self.access[access] = AccessToken(token=access, expires_at=int(time.time()) + self.lifetime, **terms)
        self.refresh[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=self.lifetime)


listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
grants = Grants(int(sys.argv[1]))
grants.clients["by-hand"] = Client(
    client_id="by-hand",
    client_secret="secret-by-hand",
    token_endpoint_auth_method="client_secret_basic",
    redirect_uris=[f"http://127.0.0.1:{sys.argv[2]}/callback"],  # type: ignore[list-item]
    scope="notes",
)
server = MCPServer(
    auth_server_provider=grants,  # type: ignore[arg-type]  # It has only the methods that the tests reach.
    auth=AuthSettings(
        # As text, since a URL object would gain a final slash.
        issuer_url=f"http://127.0.0.1:{port}",  # type: ignore[arg-type]
        resource_server_url=f"http://127.0.0.1:{port}/mcp",  # type: ignore[arg-type]
        validate_token_resource=True,
        required_scopes=["notes"],
        client_registration_options=ClientRegistrationOptions(enabled=True, valid_scopes=["notes"]),
    ),
)


@server.tool()
async def whoami(revoke: str = "") -> dict[str, str | int]:
    """Repeats the caller's token. Then it forgets the `access` tokens, or `all` of them."""
    token = get_access_token()
    assert token is not None
    if revoke:
        grants.access.clear()
    if revoke == "all":
        grants.refresh.clear()
    return {"token": token.token, "refreshes": grants.refreshes}


print(port, flush=True)
uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_level="error")).run([listener])
