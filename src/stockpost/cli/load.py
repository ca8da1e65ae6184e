"""`stockpost load`."""

import typer

app = typer.Typer()
