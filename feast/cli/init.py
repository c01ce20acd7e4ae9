import shlex
import shutil
from pathlib import Path

from feast.config.presets import WORKFLOW

_FILES = ("Snakefile", "config.yaml", "profiles/default/config.yaml", "profiles/slurm/config.yaml")


def init_folder(folder: Path) -> None:
    """Add what is missing, and keep whatever is there."""
    for name in _FILES:
        if (folder / name).exists():
            print(f"kept {folder / name}")
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(WORKFLOW / "project" / name, folder / name)
    # Snakemake looks for a profile in the working folder, not in profiles/.
    if not (folder / "slurm").exists():
        (folder / "slurm").symlink_to("profiles/slurm")
    print(
        "Ready. Run the demo, or edit config.yaml first:",
        f"  cd {shlex.quote(str(folder))} && snakemake --cores all",
        sep="\n",
    )
