"""A trained scene as plain data, its checkpoint and its surface."""
