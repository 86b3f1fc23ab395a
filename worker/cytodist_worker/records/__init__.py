"""The records in the database, with a module for each kind. Most functions take the `Transaction` to work in."""
