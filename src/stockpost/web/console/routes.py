"""The console's routes."""

from litestar.types import ControllerRouterHandler


def handlers() -> list[ControllerRouterHandler]:
    return []
