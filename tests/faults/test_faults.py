from recsys_stream.settings import KafkaAccess, System
from tests.faults.on_cluster import ClusterScenario
from tests.faults.run import run_faults
from tests.faults.scenario import Scenario


def test_one_fault_of_each_kind_loses_nothing_and_counts_nothing_twice(tmp_path):
    report = run_faults(tmp_path, n_events=24_000, n_faults=len(Scenario.FAULTS))
    assert len(report.faults) == len(Scenario.FAULTS)
    assert (report.lost, report.counted_twice, report.wrong_counts) == (0, 0, 0)


def test_failovers_and_a_moving_slot_of_a_cluster_lose_nothing_and_count_nothing_twice(
    tmp_path, kafka_address, namespace
):
    class Short(ClusterScenario):
        FAULTS = (
            ClusterScenario.kill_master,
            ClusterScenario.home_goes_back,
            ClusterScenario.shard_goes_back_while_idle,
            ClusterScenario.slot_moves,
        )

        def _start_servers(self, running):
            return System(self.folder, self._start_cluster(running), namespace, kafka=KafkaAccess(kafka_address))

    report = run_faults(tmp_path, n_events=5000, n_faults=len(Short.FAULTS), start=Short)
    assert (report.lost, report.counted_twice, report.wrong_counts) == (0, 0, 0)
