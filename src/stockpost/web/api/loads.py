"""The routes that take Sterling XML and files, decide loads and set up partners."""

from stockpost.web.api.routing import Route

ROUTES: list[Route] = []
