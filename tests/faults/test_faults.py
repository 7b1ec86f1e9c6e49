from tests.faults.scenario import Scenario, run_faults


def test_one_fault_of_each_kind_loses_nothing_and_counts_nothing_twice(tmp_path):
    report = run_faults(tmp_path, n_events=24_000, n_faults=len(Scenario.FAULTS))
    assert len(report.faults) == len(Scenario.FAULTS)
    assert (report.lost, report.counted_twice, report.wrong_counts) == (0, 0, 0)
