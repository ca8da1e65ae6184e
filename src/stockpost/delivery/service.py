"""The background work of deliveries."""

from stockpost.hub import Hub


async def deliver(hub: Hub) -> None:
    """Runs until it is cancelled."""
