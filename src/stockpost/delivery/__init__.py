"""Sending outbound transactions to partners: signed webhooks and Kingdee bills."""
