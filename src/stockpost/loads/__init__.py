"""Loads: batches are checked and staged, and a whole picture is compared and applied as a set."""
