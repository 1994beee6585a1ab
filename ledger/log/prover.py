"""Making checkpoints and proofs. Each is checked before it is handed out."""

from ledger.errors import BadInput, StoreDamaged, StoreUnavailable, VerificationFailed
from ledger.log.application import Log
from ledger.log.signer import Keys, key_chain
from ledger.log.tlog import merkle
from ledger.log.tlog.note import to_base64
from ledger.log.tlog.proofs import Checkpoint, ConsistencyProof, InclusionProof


class Prover:
    def __init__(self, log: Log, keys: Keys, read_only: bool) -> None:
        self._log, self._keys, self._read_only = log, keys, read_only

    def can_sign(self) -> bool:
        return not self._read_only and self._keys.can_sign()

    def sign_if_able(self) -> None:
        """For after work is recorded, which a failure here must not seem to undo."""
        try:
            if self.can_sign() and not self._is_signed():
                self._keys.sign(self._log, after_writing=True)
        except StoreUnavailable as error:
            raise type(error)(f"the work is recorded, but not signed: {error}") from None

    def _is_signed(self) -> bool:
        """Whether the checkpoint beside the key is the store's latest, and is of this very log."""
        size, note = self._log.size(), self._keys.last_checkpoint()
        if note is None or self._log.recorder.checkpoints(limit=1) != [(size, note)]:
            return False
        return note.split("\n")[1:3] == [str(size), to_base64(self._log.root(size))]

    def inclusion(self, seq: int, with_record: bool) -> str:
        log = self._log
        if not 1 <= seq <= log.size():
            raise BadInput(f"there is no event {seq}: the log runs from 1 to {log.size()}")
        note = self.checkpoint_covering(seq)
        size = Checkpoint.unverified(note).size
        record = log.recorder.row(seq).record
        hashes = merkle.prove_inclusion(seq - 1, size, log.recorder.stored_hashes)
        proof = InclusionProof(seq, hashes, note, record if with_record else None)
        proof.verify(record, key_chain(log).at(size))
        return proof.text()

    def consistency(self, old: str) -> str:
        log = self._log
        old_size = key_chain(log).open(old).size
        note = self.checkpoint_covering(log.size())
        size = Checkpoint.unverified(note).size
        if old_size > size:
            raise VerificationFailed(f"the checkpoint has {old_size} events, the log only {size}")
        hashes = merkle.prove_consistency(old_size, size, log.recorder.stored_hashes)
        proof = ConsistencyProof(old_size, hashes, note)
        proof.verify(old, *map(key_chain(log).at, (old_size, size)))
        return proof.text()

    def checkpoint_covering(self, seq: int) -> str:
        log = self._log
        if self.can_sign():
            return self._keys.sign(log)
        for size, note in log.recorder.checkpoints(limit=1):
            if size >= seq:
                try:
                    signed = key_chain(log).open(note)
                except BadInput as error:
                    raise StoreDamaged(f"the last checkpoint is damaged: {error}") from None
                if signed.size > log.size() or signed.root != log.root(signed.size):
                    raise VerificationFailed("the log has changed since its last checkpoint")
                return note
        raise StoreUnavailable(
            f"event {seq} is not signed yet. Signing takes {self._keys.key_path}, "
            "and permission to write"
        )
