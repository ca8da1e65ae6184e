"""`python -m stockpost`."""

from stockpost.cli.main import app

app(prog_name="stockpost")
