"""The demo: a simulated emergency department, watched by the ordinary daemon."""
