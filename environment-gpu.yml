# environment.yml on CUDA 12, with spconv and what builds mamba-ssm. docs/gpu.md has the commands.
name: feast-mamba-gpu
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.13  # spconv has no later build
  - pip
  # Open3D's system libraries, so that no root is needed
  - libusb
  - libegl
  - libgl
  # Triton needs the C compiler, and mamba-ssm's build all of these.
  - gcc
  - gxx
  - cuda-version=12.6  # spconv's. With a later one, mamba-ssm is also built for cards that spconv has no code for.
  - cuda-nvcc
  - cuda-libraries-dev
  - pip:
      - torch==2.10.0  # PyPI's last build for CUDA 12
      - spconv-cu126==2.3.8
      - --editable .
