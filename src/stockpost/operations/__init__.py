"""Running Stockpost: health, metrics, backups, moving to PostgreSQL and pruning."""
