import pytest

from tests.chaos.cluster import Cluster
from tests.chaos.storm import FAULTS, Storm


@pytest.mark.timeout(500)
def test_nothing_is_lost_or_overspent_through_each_kind_of_fault(tmp_path):
    # Splitting the stages replaces workers gently too.
    faults = [fault for fault in FAULTS if fault is not Storm.replace_gently]
    with Cluster(tmp_path / "brokers", 1) as cluster:
        result = Storm(cluster, tmp_path, rate=30).run(faults)
    print(result)
    assert result["repeated replies"] > 0, "no fault caught a request in flight"
