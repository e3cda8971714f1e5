"""Reads from the plans of a job's queries which values its stand-ins should hold."""
