"""Calls into the JVM through py4j, and converts the Scala values that come back."""
