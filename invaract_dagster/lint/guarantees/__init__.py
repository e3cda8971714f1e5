"""The type guarantees that a policy can enable, with one module for each."""
