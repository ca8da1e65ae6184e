"""Health, readiness and metrics."""

from litestar import route
from litestar.handlers import HTTPRouteHandler

from stockpost.operations import health, metrics
from stockpost.rules.senders import MANAGERS
from stockpost.web.answers import Reply
from stockpost.web.api.routing import AnyRequest, Call, Route


@route("/healthz", http_method=["GET", "HEAD"])
async def _health(request: AnyRequest) -> dict[str, str]:
    health.require_alive(request.app.state.hub)
    return {"status": "ok"}


@route("/readyz", http_method=["GET", "HEAD"])
async def _readiness(request: AnyRequest) -> dict[str, str]:
    await health.require_ready(request.app.state.hub)
    return {"status": "ready"}


async def _metrics(call: Call) -> Reply:
    return Reply(200, [(b"content-type", b"text/plain; version=0.0.4")], await metrics.exposition(call.hub))


OPEN: list[HTTPRouteHandler] = [_health, _readiness]
# A viewer may, so that Prometheus needs no token that can change anything.
ROUTES = [Route("GET", "/metrics", "Metrics, in Prometheus's text format", MANAGERS | {"viewer"}, _metrics)]
