"""Asks the server to explain a query, and traces the datasets and columns that it reads."""
