"""Noticing bad data, such as swapped ids or one user's flood, by a jump in the mix of events.

Events become observations (`observations.py`), which are measured in windows (`windows.py`). A detector follows each
measure (`cusum.py`), and `monitor.py` holds the detectors. Nothing here affects a list: it only raises an alert.
"""
