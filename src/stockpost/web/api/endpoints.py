"""The routes that manage endpoints."""

from stockpost.web.api.routing import Route

ROUTES: list[Route] = []
