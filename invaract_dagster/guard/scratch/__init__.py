"""Scratch locations, where a job may write and drop freely, and the tables that it swaps in."""
