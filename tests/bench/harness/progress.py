"""One line on stderr that says what is going on. In a log it is a line every few seconds."""

import shutil
import sys
import time

LOG_EVERY_SECONDS = 5.0
ERASE_LINE = "\r\033[K"

_last_output = time.monotonic()


def show(text: str) -> None:
    global _last_output
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(ERASE_LINE + f"... {text}"[:width], end="", file=sys.stderr, flush=True)
    elif time.monotonic() - _last_output > LOG_EVERY_SECONDS:
        _last_output = time.monotonic()
        print(f"... {text}", file=sys.stderr, flush=True)


def clear() -> None:
    if sys.stderr.isatty():
        print(ERASE_LINE, end="", file=sys.stderr, flush=True)


def say(text: str = "") -> None:
    """Prints a line that stays."""
    global _last_output
    _last_output = time.monotonic()
    clear()
    print(text, flush=True)
