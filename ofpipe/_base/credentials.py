"""Keeps passwords, tokens and signatures out of all that we show or store.

A URL is shown without its user, password and query. Every message gets that from `errors.py`.
Other libraries quote secrets in any form, so their errors are never passed on or chained:
`_storage/retry.py` takes their text, less the secrets that it knows.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from urllib.parse import unquote

_URL_START = re.compile(r"\w{2,5}:/")  # a Path makes one slash of the two
# A password may hold any character, but digits alone after the colon are a port.
_LOGIN = re.compile(
    r"(?<=\w\w)(://?)(?!/)(?:[^\s/:?[]*:(?![:\s]|\d+\b)[^@]{0,999}(?=@))?[^\s/?#]{0,999}@"
)
# Outside the web a question mark is a wildcard, unless `name=` follows.
_QUERY = re.compile(
    r"""(?:(https?:/[^\s?"]{0,2000})\?|\?(?=[^\s?="]+=))([^\s"]*[^\s"'),:;\]\\])""", re.IGNORECASE
)
_SECRET_OPTION = re.compile("auth|connection|cookie|cred|header|key|param|pass|secret|sig|token")
_SHORTEST = 4  # shorter secrets would be found in any text


def redacted(text: str, secrets: Collection[str] = ()) -> str:
    """Returns `text` without the logins and queries of its URLs, and without those secrets."""
    if start := _URL_START.search(text):
        rest = _LOGIN.sub(r"\1", text[start.start() :])
        text = text[: start.start()] + _QUERY.sub(r"\1", rest)
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


def secrets_in(*given: object) -> set[str]:
    """Returns the secret words of URLs and of the options of file systems."""
    words = (
        word for text in _secret_texts(given) for word in [text, *re.split(r"[\s&;:=/@]", text)]
    )
    return {form for word in words for form in (word, unquote(word)) if len(form) >= _SHORTEST}


def _secret_texts(given: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(given, Mapping):
        for key, value in given.items():
            yield from _secret_texts(value, is_secret or bool(_SECRET_OPTION.search(str(key))))
    elif isinstance(given, list | tuple):
        for value in given:
            yield from _secret_texts(value, is_secret)
    elif isinstance(given, str) and is_secret:
        yield given
    elif isinstance(given, str):
        yield from (login[0].lstrip(":/")[:-1] for login in _LOGIN.finditer(given))
        yield from (query[2] for query in _QUERY.finditer(given))
