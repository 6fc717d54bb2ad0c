"""Joins source, scoring, drift and store into a running process."""
