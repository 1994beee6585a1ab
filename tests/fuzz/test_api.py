"""The quick form, from a fixed seed. Each answer is checked as it comes, and the ledger last."""

from schemathesis import GenerationMode

from tests.fuzz.requesting import REACHING, fuzzing


def test_no_request_breaks_the_server_or_its_ledger(tmp_path):
    with fuzzing(tmp_path) as fuzzer:
        fuzzer.retell(0, changed=0)
        unreached = [path for _, path in fuzzer.operations.keys() - _answered(fuzzer)]
        assert unreached == ["/v1/host/refuse_launch"], "its only answer is a refusal"
        fuzzer.retell(1, changed=3)
        fuzzer.generate(0, examples=3, modes=[GenerationMode.POSITIVE])
        fuzzer.reach_out(REACHING[:2])


def _answered(fuzzer):
    return {route for route, statuses in fuzzer.statuses.items() if statuses[200]}
