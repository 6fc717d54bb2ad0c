"""Looks at tables, and proposes the settings of a monitor for them."""
