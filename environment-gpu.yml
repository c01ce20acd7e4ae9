# environment.yml with the `cuda` extra: mamba-ssm and spconv. From the checkout:
# `micromamba create -f environment-gpu.yml`, or the same with conda or mamba.
name: feast-mamba-gpu
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.12
  - pip
  # Open3D's system libraries, so that no root is needed
  - libusb
  - libegl
  - libgl
  # Triton needs a C compiler. mamba-ssm, if it has no wheel for this PyTorch, is compiled with all of these.
  - c-compiler
  - cxx-compiler
  - cuda-version=13.0  # that of PyTorch on PyPI
  - cuda-nvcc
  - cuda-libraries-dev
  - pip:
      - --editable .[cuda]
