"""Claims from a SQL database. Only `provider` and `databases` need the `sql` extra."""
