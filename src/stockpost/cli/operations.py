"""`stockpost operations`."""

import typer

app = typer.Typer()
