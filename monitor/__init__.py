"""Watches the forecasts in a SQL database, and says when they drift."""
