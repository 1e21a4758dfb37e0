"""What every family stands on: compile policy, threads, input checks and stored state."""
