"""Where a round's ledger is: a fresh copy, for each kill, of one that was prepared once."""

import shutil
import time
from contextlib import contextmanager

from ledger import Ledger
from tests.postgres import run_sql


class InFolder:
    def __init__(self, folder):
        self._template, self.home = folder / "template", folder / "ledger"
        self.location = str(self.home)

    @property
    def env(self):
        return {"LEDGER_URL": self.location, "LEDGER_HOME": str(self.home)}

    def prepare(self, fill):
        with Ledger.init(self.location) as ledger:
            fill(ledger)
            # While it is open, so that each copy has content in its write-ahead log.
            shutil.copytree(self.home, self._template)

    def reset(self):
        shutil.rmtree(self.home, ignore_errors=True)
        if self._template.exists():
            shutil.copytree(self._template, self.home)

    @contextmanager
    def cache_kept(self):
        """A query heals the cache, and the rerun should meet it as the kill left it."""
        cache, kept = self.home / "cache", self.home.with_name("kept")
        if cache.exists():
            shutil.copytree(cache, kept)
        yield
        shutil.rmtree(cache)
        if kept.exists():
            kept.rename(cache)

    def settle(self):
        """A dead process writes no more."""


class InPostgres(InFolder):
    def __init__(self, folder, server):
        super().__init__(folder)
        self._server, self.location = server, server.new_database()
        self._name = self.location.rpartition("/")[2]

    def prepare(self, fill):
        super().prepare(fill)
        self.settle()
        self._administer(f"CREATE DATABASE {self._name}_template TEMPLATE {self._name}")

    def reset(self):
        super().reset()
        self._administer(f"DROP DATABASE {self._name} WITH (FORCE)")
        self._administer(f"CREATE DATABASE {self._name} TEMPLATE {self._name}_template")

    def settle(self):
        """The server may still be committing for a client that is dead."""
        while self._administer(f"SELECT 1 FROM pg_stat_activity WHERE datname = '{self._name}'"):
            time.sleep(0.01)

    def _administer(self, statement):
        return run_sql(self._server.url("postgres"), statement)
