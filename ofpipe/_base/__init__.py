"""What every layer needs: checks, errors, limits, memory, threads, the host and its ranks."""
