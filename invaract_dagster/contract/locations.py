"""Where a dataset lives: one spelling for each location, and what counts as the same place."""

import re
from collections.abc import Sequence
from functools import lru_cache

_SCHEME_ALIASES = {"s3a": "s3", "s3n": "s3", "abfss": "abfs", "wasbs": "wasb"}
_MAX_PASSES = 16
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_ABSOLUTE = re.compile(r"/|[A-Za-z][A-Za-z0-9+.-]*:/|jdbc:")
_SHARDS = re.compile(r"[-_.]?(?:[*?[]|(?<!\d)\d{5}-of-\d{5}).*", re.DOTALL)
_PARTITION_FOLDER = re.compile(r"[^=/]+=[^/]*")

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
_JDBC_PREFIX = re.compile(r"(?:jdbc:)+", re.IGNORECASE)
_JDBC_PROPERTIES = re.compile(r"[;?]|(?<=[:/,])\w+=|\((?:user|password)=", re.IGNORECASE)
_JDBC_DATABASE = re.compile(r"[;?&,/](?:database(?:name)?|db)=[^;&,/]*", re.IGNORECASE)
_PROPERTY_NAME = re.compile(r"\b(\w+)=")
_SECRET_WORD = re.compile("pass|pwd|secret|token|key|sig", re.IGNORECASE)


def without_credentials(location: str) -> str:
    """The location less any user, password, signature or connection property."""
    if _JDBC_PREFIX.match(text := location.strip()):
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


@lru_cache(maxsize=65536)
def canonical_location(location: str) -> str:
    """The one spelling that every way of writing this location shares.

    >>> canonical_location("S3A://lake//gold/./orders/")
    's3://lake/gold/orders'
    """
    text = location.replace("\\", "/")
    # One step can lay bare the need for another, as the last slash of `orders /` does.
    for _ in range(_MAX_PASSES):
        before, text = text, _respelled(text)
        if text == before:
            break
    return text


def _respelled(location: str) -> str:
    text = without_credentials(location.strip())
    if text[:5].lower() == "file:":
        text = re.sub(r"^(//localhost)?/+(?=[A-Za-z]:/)|^//localhost(?=/)", "", text[5:])
    if jdbc := _JDBC_PREFIX.match(text):
        return "jdbc:" + _clean_path(text[jdbc.end() :])
    if url := _URL.fullmatch(text):
        scheme = url[1].lower()
        return f"{_SCHEME_ALIASES.get(scheme, scheme)}://{_clean_path(url[2])}"
    return _clean_path(text)


def _clean_path(path: str) -> str:
    root = "/" if path.startswith("/") else ""
    return root + "/".join(segment for segment in path.split("/") if segment not in ("", "."))


def under_root(location: str, root: str | None) -> str:
    """Return the path that a location means, given the root of its environment.

    >>> under_root("gold/orders", "s3://lake-prod"), under_root("/mnt/orders", "s3://lake-prod")
    ('s3://lake-prod/gold/orders', '/mnt/orders')
    """
    path = canonical_location(location)
    return f"{root.rstrip('/')}/{path}" if root and not _ABSOLUTE.match(path) else location


def path_matches(declared: str, actual: str) -> bool:
    """Whether `actual` is the declared place. A relative one matches under any root."""
    return segments_below(declared, actual) == ()


def segments_below(declared: str, actual: str) -> tuple[str, ...] | None:
    """The steps from the declared place down to `actual`, or None if it lies elsewhere.

    >>> segments_below("bronze/orders", "/lake/bronze/orders/day=1")
    ('day=1',)
    """
    wanted, found = canonical_location(declared), canonical_location(actual)
    if not wanted:
        return None
    start = 0 if wanted.startswith("/") else f"{found}/".rfind(f"/{wanted}/") + 1
    if start or f"{found}/".startswith(f"{wanted}/"):
        steps = tuple(found[start + len(wanted) :].split("/")[1:])
        return None if ".." in steps else steps
    return None


def table_matches(declared: str, table: Sequence[str]) -> bool:
    """Whether the declared location ends this table's name, with dots or with slashes."""
    # Catalogs fold the case of names, so the job may not report the one that was typed.
    wanted = canonical_location(declared).replace("`", "").replace(":", ".").lower()
    parts = [part.lower() for part in table]
    return any(
        wanted == separator.join(parts[start:]) for start in range(len(parts)) for separator in "./"
    )


def without_shards(path: str) -> str:
    """What a pattern of files, or one numbered file of a set, is named after.

    >>> without_shards("lake/orders-*-of-00002.csv"), without_shards("lake/orders/*.csv")
    ('lake/orders', 'lake/orders')
    """
    folder, slash, name = path.rpartition("/")
    return (folder + slash + _SHARDS.sub("", name)).rstrip("/") or path


def is_partition_folder(segment: str) -> bool:
    return _PARTITION_FOLDER.fullmatch(segment) is not None


def partition_columns_in(path: str) -> tuple[str, ...]:
    """The columns whose value a path fixes with `column=value` folders."""
    folders = filter(is_partition_folder, canonical_location(path).split("/"))
    return tuple(folder.partition("=")[0] for folder in folders)
