"""How names are compared, how messages are worded, and how JSON is read and written."""
