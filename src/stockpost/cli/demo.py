"""`stockpost demo`."""

import typer

app = typer.Typer()
