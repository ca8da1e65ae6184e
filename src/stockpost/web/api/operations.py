"""Health and readiness."""

from litestar import get
from litestar.handlers import HTTPRouteHandler
from sqlalchemy import literal, select

from stockpost.web.api.routing import AnyRequest, Route


@get("/healthz")
async def _health() -> dict[str, str]:
    return {"status": "ok"}


@get("/readyz")
async def _readiness(request: AnyRequest) -> dict[str, str]:
    await request.app.state.hub.read(lambda link: link.value(select(literal(1))))
    return {"status": "ready"}


OPEN: list[HTTPRouteHandler] = [_health, _readiness]
ROUTES: list[Route] = []
