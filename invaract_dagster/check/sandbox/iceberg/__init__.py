"""Stands in for Iceberg's catalogs and tables, with Iceberg itself and no catalog service."""
