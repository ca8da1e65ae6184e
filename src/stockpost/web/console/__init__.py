"""The console and the shop-floor page."""
