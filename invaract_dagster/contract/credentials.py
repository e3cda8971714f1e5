"""Removes users, passwords and connection properties from a location."""

import re

# A password may hold anything, so it runs to the last `@`. Digits alone are a port, where the
# scheme has ports.
_USER_AND_PASSWORD = re.compile(
    r"(?:(?<=s3://)|(?<=s3[an]://))[^/:]*:.*@|(?<=://)[^/:;?\[(]*:(?!\d{1,5}[/;?,]).*@",
    re.DOTALL | re.IGNORECASE,
)
_USER_ALONE = re.compile(r"(?<=://)[^/;?]*@")
_ORACLE_USER = re.compile(r"^((?:jdbc:)+oracle:\w+:)[^@].*@", re.DOTALL | re.IGNORECASE)
# In these, `container@account` is the address.
_CONTAINER_URL = re.compile(r"(?:abfss?|wasbs?|oci)://", re.IGNORECASE)
_URL_PROPERTIES = re.compile(r"[?#;][\w.-]+=")
JDBC_PREFIX = re.compile(r"(?:jdbc:)+", re.IGNORECASE)
_JDBC_PROPERTIES = re.compile(r"[;?]|(?<=[:/,])\w+=|\((?:user|password)=", re.IGNORECASE)
_JDBC_DATABASE = re.compile(r"[;?&,/](?:database(?:name)?|db)=[^;&,/]*", re.IGNORECASE)
_PROPERTY_NAME = re.compile(r"\b(\w+)=")
_SECRET_WORD = re.compile("pass|pwd|secret|token|key|sig", re.IGNORECASE)


def without_credentials(location: str) -> str:
    """The location less any user, password, signature or connection property."""
    if JDBC_PREFIX.match(text := location.strip()):
        return _jdbc_location(text)
    if "://" not in text:
        return location
    address = _address(text, _URL_PROPERTIES)
    return address if _CONTAINER_URL.match(address) else _USER_ALONE.sub("", address)


def jdbc_address(url: str) -> str:
    """A JDBC URL cut down to what names the database.

    Drivers spell secrets in too many ways to list, so every other property goes.
    """
    database = _JDBC_DATABASE.search(url)
    address = _address(_ORACLE_USER.sub(r"\1@", url), _JDBC_PROPERTIES)
    return _USER_ALONE.sub("", address) + (";" + database[0][1:] if database else "")


def _jdbc_location(location: str) -> str:
    url, slash, table = location.rpartition("/")
    # After `password=ab`, `/cd` is a table only in the form `jdbc:<url>/<table>`.
    may_be_secret = _ends_in_secret(url) and not url.lower().startswith("jdbc:jdbc:")
    if not slash or may_be_secret or url.endswith("/") or re.search(r"[;?=@&:}]", table):
        return jdbc_address(location)
    return f"{jdbc_address(url)}/{table}"


def _ends_in_secret(url: str) -> bool:
    last_property = re.split(r"[;&](?=\w+=)", url)[-1]
    return any(map(_SECRET_WORD.search, _PROPERTY_NAME.findall(last_property)))


def _address(url: str, properties: re.Pattern[str]) -> str:
    """A property may hold an `@`, and a password may hold what starts the properties."""
    head = _URL_PROPERTIES.split(url, maxsplit=1)[0]
    if _USER_AND_PASSWORD.search(head):
        url = head
    return properties.split(_USER_AND_PASSWORD.sub("", url), maxsplit=1)[0]
