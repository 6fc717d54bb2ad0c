"""Reads the user's database, and never writes to it."""
