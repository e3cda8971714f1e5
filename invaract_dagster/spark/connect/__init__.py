"""Guards a Spark Connect client, which has no JVM and sees only requests and their answers."""
