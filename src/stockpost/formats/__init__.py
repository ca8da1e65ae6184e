"""Readers for Sterling XML and stock lists. They know nothing of the database or of HTTP."""
