"""Stockpost: an inventory transaction hub."""
