"""Intercepts each statement before it runs, submits it to the guard, and records its outcome."""
