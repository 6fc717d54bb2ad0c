"""Sends alerts and digests to people."""
