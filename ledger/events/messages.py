"""What an agent was told."""

from typing import Literal

from pydantic import StrictStr

from ledger.events.base import Event
from ledger.events.fields import Content, Label


class MessageAdmitted(Event):
    """A prompt reached an agent. From a transcript it is evidence, and authorises nothing."""

    type = "message.admitted"

    message_id: Label
    agent_id: Label
    # Who wrote it: a person, the agent's own runtime, or another agent handing over a task.
    origin: Literal["operator", "system", "task"]
    replayed: bool | None = None
    text: Content[StrictStr] = None

    def about(self) -> str:
        return f"message/{self.message_id}"
