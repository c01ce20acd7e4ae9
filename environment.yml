# From the checkout: `micromamba create -f environment.yml`, or the same with conda or mamba.
# pip adds the rest of pyproject.toml, among it PyTorch with its CUDA libraries.
name: feast-mamba
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14
  - pip
  # Open3D's system libraries, so that no root is needed
  - libusb
  - libegl
  - libgl
  - gcc  # Triton compiles C when a GPU job starts
  - pip:
      - --editable .
