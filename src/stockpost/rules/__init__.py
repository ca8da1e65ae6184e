"""The business rules. They do no I/O, read no clock and import nothing else of Stockpost."""
