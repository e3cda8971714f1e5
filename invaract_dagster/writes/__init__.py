"""A write as an engine observed it. Nothing here knows an engine or reaches a verdict."""
