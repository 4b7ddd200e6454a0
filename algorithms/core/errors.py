"""The root of the errors that a user can act on, and the check that every stored value meets."""


class SketchwoodError(Exception):
    """Says what went wrong, where, and what to do."""


class FormatError(SketchwoodError, ValueError):
    """The bytes are damaged, hold something else, or come from a newer release."""


def check_format(kind: str, version: int, found_kind: object, found_version: object) -> None:
    if found_kind != kind:
        raise FormatError(f"these bytes hold {found_kind!r}, not {kind!r}")
    if found_version != version:
        raise FormatError(
            f"this {kind} is stored in format {found_version}, and this release reads format {version}. "
            "Upgrade Sketchwood."
        )
