"""Removes users, passwords and connection properties from a location."""

import os
import re

# A password may hold anything, so it runs to the last `@`. Digits alone are a port, where the
# scheme has ports.
_USER_AND_PASSWORD = re.compile(
    r"(?:(?<=s3://)|(?<=s3[an]://))[^/:]*:.*@|(?<=://)[^/:;?\[(]*:(?!\d{1,5}[/;?,]).*@",
    re.DOTALL | re.IGNORECASE,
)
# But `me:123/abc@host` has a password. A path may hold an `@` too, so outside JDBC this takes one
# that is in the first folder or is followed by a port. HDFS takes no passwords.
_PASSWORD_LIKE_A_PORT = re.compile(
    r"(?<=://)(?<!hdfs://)[^/:;?\[(]*:\d+[/;?,](?:[^/=]+@|[^=]*@(?=[\w.-]+:\d+(?:/|$)))",
    re.IGNORECASE,
)
_JDBC_PASSWORD_LIKE_A_PORT = re.compile(
    r"(?<=://)[^/:;?\[(]*:\d+(?=[/;?,])(?:(?![;?:][\w. -]+=).)*@", re.DOTALL
)
_USER_ALONE = re.compile(r"(?<=://)[^/;?]*@")
_ORACLE_USER = re.compile(r"^((?:jdbc:)+oracle:\w+:)[^@].*@", re.DOTALL | re.IGNORECASE)
# In these, `container@account` is the address.
_CONTAINER_URL = re.compile(r"(?:abfss?|wasbs?|oci)://", re.IGNORECASE)
_URL_PROPERTIES = re.compile(r"[?#;][\w.-]+=")
JDBC_PREFIX = re.compile(r"(?:jdbc:)+", re.IGNORECASE)
_JDBC_PROPERTIES = re.compile(r"[;?]|(?<=[:/,])\w+=|\((?:user|password)=", re.IGNORECASE)
_JDBC_DATABASE = re.compile(r"(?:database(?:name)?|db)=[^;&,/]*", re.IGNORECASE)
_QUOTED_VALUE = r"""=\s*(?:\{(?:[^}]|\}\})*\}?|"[^"]*"?|'[^']*'?)"""
_URL_IN_TEXT = re.compile(
    rf"""(?:jdbc:|\b[a-z][a-z0-9+.-]{{0,30}}://)(?:{_QUOTED_VALUE}|[^\s'"]|['"](?=[\w@]))+""",
    re.IGNORECASE,
)
_PROPERTY_NAME = re.compile(r"\b(\w+)=")
_SECRET_WORD = re.compile("pass|pwd|secret|token|key|sig", re.IGNORECASE)
# A shorter value is too likely to be an ordinary word of the text.
_MIN_SECRET_CHARACTERS = 8


def without_credentials(location: str) -> str:
    """Return the location less any user, password, signature or connection property."""
    if JDBC_PREFIX.match(text := location.strip()):
        return _jdbc_location(text)
    if "://" not in text:
        return location
    address, _ = _split(text, _URL_PROPERTIES, _PASSWORD_LIKE_A_PORT)
    return address if _CONTAINER_URL.match(address) else _USER_ALONE.sub("", address)


def jdbc_address(url: str) -> str:
    """Return a JDBC URL cut down to what names the database.

    Drivers spell secrets in too many ways to list, so every other property goes.
    """
    url = _ORACLE_USER.sub(r"\1@", url)
    address, properties = _split(url, _JDBC_PROPERTIES, _JDBC_PASSWORD_LIKE_A_PORT)
    return _USER_ALONE.sub("", address) + _database_property(address, properties)


def text_without_credentials(text: str) -> str:
    """Return a message in which each URL and JDBC string has lost its credentials."""
    return _URL_IN_TEXT.sub(lambda url: without_credentials(url[0]), text)


def text_without_environment_secrets(text: str) -> str:
    """Return the text with `***` for the value of each variable that is named like a secret."""
    secrets = [
        value
        for name, value in os.environ.items()
        # `PWD`, and the variables that name a file of keys, hold a path.
        if _SECRET_WORD.search(name)
        and len(value) >= _MIN_SECRET_CHARACTERS
        and not os.path.exists(value)  # noqa: PTH110 - Path raises for a long name
    ]
    for secret in sorted(secrets, key=len, reverse=True):
        text = re.sub(re.escape(secret), "***", text, flags=re.IGNORECASE)
    return text


def _database_property(address: str, properties: str) -> str:
    """Find the property that names the database. Text within another one's value is not it."""
    if properties.startswith("?"):
        separator = "&"
    else:
        separator = "," if address.endswith(("/", ",")) and properties[:1] != ";" else ";"
    each = re.findall(rf"(?:{_QUOTED_VALUE}|[^{separator}])+", properties.removeprefix("?"))
    return next((f";{found[0]}" for part in each if (found := _JDBC_DATABASE.match(part))), "")


def _jdbc_location(location: str) -> str:
    url, slash, table = location.rpartition("/")
    # After `password=ab`, `/cd` is a table only in the form `jdbc:<url>/<table>`.
    last_names = _PROPERTY_NAME.findall(re.split(r"[;&](?=\w+=)", url)[-1])
    ends_in_secret = any(map(_SECRET_WORD.search, last_names))
    may_be_secret = ends_in_secret and not url.lower().startswith("jdbc:jdbc:")
    if not slash or may_be_secret or url.endswith("/") or re.search(r"[;?=@&:}]", table):
        return jdbc_address(location)
    return f"{jdbc_address(url)}/{table}"


def _split(url: str, properties: re.Pattern[str], like_a_port: re.Pattern[str]) -> tuple[str, str]:
    """Return the URL's address, less any password, and its properties.

    A property may hold an `@`, and a password may hold what starts the properties.
    """
    head = _URL_PROPERTIES.split(url, maxsplit=1)[0]
    if _USER_AND_PASSWORD.search(head):
        url = _USER_AND_PASSWORD.sub("", head) + url[len(head) :]
    else:
        url = like_a_port.sub("", _USER_AND_PASSWORD.sub("", url))
    address = properties.split(url, maxsplit=1)[0]
    return address, url[len(address) :]
