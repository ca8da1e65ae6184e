"""Retrying, editing and dismissing transactions, one at a time or by filter."""
