"""Reads YAML documents into models, with every problem placed at its file and line."""
