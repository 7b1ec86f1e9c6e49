"""The data types that all other packages share: events, items, queries, limits, and their columnar forms.

Input is checked here, once, so Kafka, HTTP and Python accept and refuse the same things. Start at `event.py`.
"""
