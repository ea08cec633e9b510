"""The audit, repeated on the host itself. It runs inside collectd, so it reads files and nothing else."""
