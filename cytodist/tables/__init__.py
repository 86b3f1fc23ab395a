"""A result as tables: those that its report shows, those that hold all its numbers, and both as files."""
