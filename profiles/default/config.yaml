# Loaded on every call, and it overrides --profile key by key. So it sets cores only when no profile is given.
__use_yte__: true
__definitions__:
  - import os, sys
?if not (os.environ.get("SNAKEMAKE_PROFILE") or any(word.startswith("--profile") for word in sys.argv)):
  cores: all
# Keys in the output paths decide what is stale.
rerun-triggers: mtime
rerun-incomplete: true
scheduler: greedy
