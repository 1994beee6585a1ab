"""What is within the limits when it is written can be queried and handed over."""

import projections
import queries
from tests.limits.capped import started


def test_a_record_of_8_mib_can_be_queried(ledger):
    causes = ["x" * 509] * (8 * 2**20 // 512 - 2)
    ledger.append([started("a", caused_by=["e"]), started("b", caused_by=causes), started("c")])
    with queries.connect(ledger) as db:
        found = db.execute("SELECT call_id, caused_by FROM base.mirror WHERE seq > 1 ORDER BY seq")
        assert found.fetchall() == [("a", ["e"]), ("b", causes), ("c", None)]
    assert projections.verify(ledger).events == 4


def test_content_of_32_mib_goes_into_a_bundle(ledger, tmp_path):
    ledger.append(started("a", type="call.requested", tool="t", args="x" * 2**25))
    queries.export_bundle(ledger, tmp_path / "bundle")
    assert queries.verify_bundle(tmp_path / "bundle", ledger.key)
