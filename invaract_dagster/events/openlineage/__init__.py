"""Tells OpenLineage of each write, as one run. `sink` can be imported without the extra."""

PRODUCER = "urn:invaract-dagster:openlineage"
"""The URI that each event and facet gives as its maker."""
