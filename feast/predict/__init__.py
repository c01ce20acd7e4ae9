"""Label new clouds with a finished run."""
