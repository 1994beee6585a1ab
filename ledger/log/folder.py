"""A local ledger is one folder: the log, `keys/` and `cache/`."""

import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from hashlib import sha256
from pathlib import Path
from secrets import token_bytes, token_hex

from ledger import times
from ledger.errors import StoreDamaged, StoreUnavailable
from ledger.events import LedgerCreated
from ledger.files import StrPath
from ledger.log.application import SUBJECT_KEY, Log
from ledger.log.locks import FileLock, locked
from ledger.log.notes import SigningKey
from ledger.log.signer import Keys, replace_durably
from ledger.log.sqlite_datastore import LedgerDatastore
from ledger.log.sqlite_recorder import SQLiteLedgerRecorder
from ledger.release import FORMAT, NAME, VERSION

LOCK_WAIT_SECONDS = 30.0
MIRROR = "mirror"


class Folder:
    def __init__(self, location: StrPath | None = None) -> None:
        """`location`, else `LEDGER_URL`, else `./.ledger`."""
        given = os.fspath(location or os.environ.get("LEDGER_URL") or ".ledger")
        if url := re.match(r"([a-z][a-z0-9+.-]*)://", given):
            # Only the scheme is shown, since the rest may hold a password.
            raise StoreUnavailable(f"a {url[1]}:// ledger is not supported; give a folder")
        self.path = Path(os.path.expanduser(given)).absolute()  # noqa: PTH111 (never raises)
        self.log_path = self.path / "log.db"
        self.cache = self.path / "cache"
        self.keys = Keys(self.path / "keys")

    def open(self, read_only: bool = False, wait: float = LOCK_WAIT_SECONDS) -> Log:
        if not self.has_log():
            raise StoreUnavailable(
                f"no ledger at {self.path}. Name one with --ledger or LEDGER_URL, "
                "or make one with `ledger init`"
            )
        lock = FileLock(self.path / "lock", wait)
        return Log(SQLiteLedgerRecorder(LedgerDatastore(self.log_path, lock, read_only)))

    def has_log(self) -> bool:
        # In this order: a creator in another process writes the log before the checkpoint.
        had_log = self.keys.last_checkpoint() is not None
        try:
            if self.log_path.exists():
                return True
        except OSError as error:
            raise StoreUnavailable(f"cannot read {self.path}: {error.strerror}") from None
        if had_log:
            raise StoreDamaged(f"{self.log_path} is gone, though its keys have signed for it")
        return False

    def create(self, origin: str | None = None, clock: Callable[[], datetime] = times.now) -> bool:
        """Make the ledger unless it is there. Of racing processes, one does and gets True."""
        if self.has_log():
            return False
        key = SigningKey.generate(f"ledger/{token_hex(8)}" if origin is None else origin)
        try:
            self._claim()
            with locked(self.path / "lock", LOCK_WAIT_SECONDS):
                if self.has_log():
                    return False
                self.keys.create(key)
                self._create_log(key, clock)
        except OSError as error:
            raise StoreUnavailable(f"cannot create {self.path}: {error.strerror}") from None
        with self.open() as log:
            self.keys.sign(log)
        return True

    def discard(self, *folders: Path) -> None:
        """Remove the cache, or folders in it, and whatever an interrupted removal left."""
        for folder in folders:
            # Moved aside first, so that a reader at work can put nothing more in it.
            with suppress(FileNotFoundError):
                folder.rename(folder.with_name(f"{folder.name}.{token_hex(4)}.old"))
        for old in (*self.path.glob("cache.*.old"), *self.cache.glob("*.old")):
            with suppress(FileNotFoundError):
                shutil.rmtree(old)

    def drop_mirrors(self) -> None:
        """Of all in the cache, only they hold content."""
        try:
            self.discard(*self.cache.glob(f"{MIRROR}-*"))
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}"
            raise StoreUnavailable(
                f"a purge is still owed, since it cannot remove {cause}"
            ) from None

    def _claim(self) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        names = {path.name for path in self.path.iterdir()}
        if not names:
            # The signing key and recorded secrets must not ride along with `git add -A`.
            (self.path / ".gitignore").write_text("*\n")
        # `rebuild` deletes cache/, so it must never be someone else's.
        elif "lock" not in names and (taken := names & {"cache", "keys"}):
            raise StoreUnavailable(f"{self.path} is no ledger, yet has its own {min(taken)}/")

    def _create_log(self, key: SigningKey, clock: Callable[[], datetime]) -> None:
        """Built under another name, so that a crash leaves a whole ledger or none."""
        for leftover in self.path.glob("log.new*"):
            leftover.unlink()
        draft, draft_lock = self.path / "log.new", self.path / "log.new-lock"
        draft.touch()
        recorder = SQLiteLedgerRecorder(LedgerDatastore(draft, FileLock(draft_lock, 0)))
        recorder.clock = clock
        subject_key = token_bytes(32)
        created = LedgerCreated(
            id="ledger.created",
            occurred_at=clock(),
            actor="ledger",
            actor_kind="service",
            capture="enforced",
            producer=NAME,
            producer_version=VERSION,
            origin=key.name,
            format=FORMAT,
            verifier_key=str(key.verifier),
            subject_key_digest=sha256(subject_key).hexdigest(),
        )
        with Log(recorder) as log, log.transaction():
            recorder.create({SUBJECT_KEY: subject_key})
            log.append(created)
        draft_lock.unlink()
        if Path(f"{draft}-wal").exists():
            raise StoreUnavailable(f"cannot create {self.path}: is the disk full?")
        replace_durably(draft, self.log_path)
