"""Noticing bad data by a jump in the mix of events. Events become observations, then windows, then changes."""
