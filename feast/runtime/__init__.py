"""Where and how a job computes: its device, precision and ranks."""
