"""Guards classic Spark, whose JVM runs beside the Python driver and is reached through py4j."""
