"""Reads a query's plan from the JVM, and traces the datasets and columns that it reads."""
