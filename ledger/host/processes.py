"""Naming a unit's process, and stopping it from any other process."""


def identify(pid: int) -> str:
    raise NotImplementedError


def is_running(process: str) -> bool:
    raise NotImplementedError


def stop(process: str, seconds: float) -> str | None:
    raise NotImplementedError
