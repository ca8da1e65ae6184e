"""The database: its schema, the write lock, and the journal through which every change is written."""
