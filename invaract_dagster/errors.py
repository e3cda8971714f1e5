"""The base of every error that this package raises on purpose."""


class InvaractError(Exception):
    """An error that a user can fix. Its message names the cause and the fix."""


class ConfigurationError(InvaractError):
    """An argument or setting that cannot be used."""
