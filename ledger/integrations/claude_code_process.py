"""The hook as a process. Claude Code runs the tool after any failure but exit 2, or a time-out."""

import os
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress

from ledger.errors import BadInput
from ledger.integrations import messages

DEADLINE_SECONDS = 20
HOST_TIMEOUT_SECONDS = 60
INPUT_BYTES_MAX = 64 * 2**20

_VALUED = {
    "--ledger": "ledger",
    "--actor": "actor",
    "--for": "on_behalf_of",
    "--token-file": "token_file",
}


def run(args: Sequence[str]) -> int:
    """Answer the event on standard input. Returns the exit code."""
    observe = "--observe" in args
    watchdog = threading.Timer(DEADLINE_SECONDS, _give_up, [observe])
    try:
        watchdog.start()
        # C code can starve the watchdog. The kernel then ends us, and `|| exit 2` blocks.
        signal.alarm(2 * DEADLINE_SECONDS)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # Imported here, so that a broken installation blocks too.
        from ledger.integrations.claude_code import Options, answer

        options = Options(observe, **_values(args))
        code, out, err = answer(_read_input(), options)
        _say(err)
        if out:
            os.write(1, f"{out}\n".encode())
        return code
    except BaseException as error:
        return _fail(error, observe)
    finally:
        watchdog.cancel()
        signal.alarm(0)


def _values(args: Sequence[str]) -> dict[str, str]:
    # Not argparse, which prints to standard output and chooses its own exit codes.
    found, rest = {}, (arg for arg in args if arg != "--observe")
    for arg in rest:
        name, joined, value = arg.partition("=")
        if name not in _VALUED:
            raise BadInput(f"no such option: {name:.60}; there are --observe, {', '.join(_VALUED)}")
        value = value if joined else next(rest, "")
        if not value.strip() or value.startswith("--"):
            raise BadInput(f"{name} needs a value")
        found[_VALUED[name]] = value
    return found


def _read_input() -> bytes:
    if sys.stdin is None:
        raise BadInput("standard input is closed")
    body = sys.stdin.buffer.read(INPUT_BYTES_MAX + 1)
    if len(body) > INPUT_BYTES_MAX:
        raise BadInput(f"standard input: larger than the limit of {INPUT_BYTES_MAX // 2**20} MiB")
    return body


def _give_up(observe: bool) -> None:
    os._exit(_fail(TimeoutError(f"no answer within {DEADLINE_SECONDS} seconds"), observe))


def _fail(error: BaseException, observe: bool) -> int:
    if observe:
        _say(f"The ledger could not record this event: {messages.cause(error)}")
        return 0
    _say(messages.blocked(error))
    return 2


def _say(text: str) -> None:
    # Unbuffered, since a flush that fails as Python exits would change the exit code.
    if text and sys.stderr is not None:
        with suppress(OSError):
            os.write(2, f"{text}\n".encode(errors="backslashreplace"))
