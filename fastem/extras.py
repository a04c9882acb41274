"""Name the extra that a missing package belongs to."""

import contextlib
from collections.abc import Iterator


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "a package").partition(".")[0]
        message = f"{package} is missing: install fastem with its extra, as fastem[{extra}]"
        raise ModuleNotFoundError(message, name=error.name) from None
