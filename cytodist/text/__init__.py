"""How names are compared, and how messages are worded."""
