"""`stockpost kingdee`."""

import typer

app = typer.Typer()
