"""Showing the names of users' files."""


def printable(text: str) -> str:
    """Return text in which the bytes of a file name that is not UTF-8 are written as escapes."""
    return text.encode(errors="backslashreplace").decode()
