"""Loaded by a fuzzed server and its query processes, to keep them within `FENCE_FOLDER`.

What Python would do outside it is refused, and noted in that folder's `trespasses`.
"""

import os
import site
import sys
from pathlib import Path

FOLDER = Path(os.environ["FENCE_FOLDER"])
WRITABLE = (FOLDER / "ledger", FOLDER / "tmp", Path(os.devnull))
CODE = (Path(__file__).parents[3], sys.prefix, sys.base_prefix, site.getusersitepackages())
# Libraries size themselves by the first two, and tell the time and a file's type by the others.
SYSTEM = ("/proc", "/sys", "/usr/share/zoneinfo", "/etc/localtime", "/etc/mime.types")
READABLE = (*WRITABLE, *(Path(os.path.realpath(path)) for path in (*CODE, *SYSTEM)))

_READS = ("os.listdir", "os.scandir")
_WRITES = ("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink")
_NEVER = ("os.exec", "os.killpg", "os.system", "socket.connect", "socket.sendto")
_trespasses = (FOLDER / "trespasses").open("a", buffering=1)


def _within(path, roots):
    return isinstance(path, int) or any(
        Path(os.path.realpath(os.fsdecode(path or "."))).is_relative_to(root) for root in roots
    )


def _is_allowed(event, args):
    if event == "open":
        return _within(args[0], WRITABLE if args[2] & (os.O_WRONLY | os.O_RDWR) else READABLE)
    if event in _READS + _WRITES:
        return _within(args[0], READABLE if event in _READS else WRITABLE)
    if event == "subprocess.Popen":
        return " ".join(args[1]).startswith(f"{sys.executable} -P -m ledger_app")
    if event == "socket.getaddrinfo":
        return args[:2] == ("127.0.0.1", 0)
    return event not in _NEVER


def _watch(event, args):
    if not _is_allowed(event, args):
        print(event, ascii(args[:2]), file=_trespasses)
        raise PermissionError(f"{event} is outside the fence")


sys.dont_write_bytecode = True
sys.addaudithook(_watch)
