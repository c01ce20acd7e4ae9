"""What Triton needs at run time to build the C module that launches its kernels."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory


def c_compiler() -> str | None:
    """The one that Triton takes."""
    return os.environ.get("CC", shutil.which("gcc") or shutil.which("clang"))


def toolchain_fault() -> str | None:
    """Why a Python module in C cannot be built here, with the remedy."""
    compiler = c_compiler()
    if compiler is None:
        return (
            "Triton needs a C compiler, and neither gcc nor clang is on PATH. Install one (`apt-get install "
            "gcc`, `micromamba install gcc`), load its module, or name it in the variable CC."
        )
    if not shutil.which(compiler):
        return f"Triton needs a C compiler, and CC is {compiler!r}, which is no program. Correct or unset CC."
    headers = Path(sysconfig.get_path("include", "posix_prefix"))
    with TemporaryDirectory() as folder:
        source = Path(folder, "probe.c")
        source.write_text("#include <Python.h>\n")
        command = [compiler, str(source), "-shared", "-fPIC", f"-I{headers}", "-o", f"{folder}/probe.so"]
        built = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if built.returncode == 0:
        return None
    if not (headers / "Python.h").exists():
        return (
            f"Triton needs Python's headers, and {headers} has no Python.h. Install them (`apt-get install "
            f"python{sysconfig.get_python_version()}-dev`), or use the Python of environment.yml."
        )
    return (
        f"Triton needs a C compiler, and {compiler} cannot build a Python module ({built.stderr.strip()}). "
        "Name one that can in the variable CC."
    )
