"""The one engine that every message goes through, whichever door it came in by."""
