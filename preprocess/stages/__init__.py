"""For each stage: what it reads, computes and writes."""
