"""The history: a SQLite file that remembers each run. docs/history.md has its format.

A run's readings are stored as facts. When a finding began and ended is worked out from them, in the order of their own
times, so the order in which they were recorded matters only between readings of the same second.
"""
