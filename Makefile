PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
ROOT := ../shared/data/semantickitti
OPEN3D_LIBRARIES := libusb-1.0-0 libegl1 libgl1

.PHONY: demo test lint bench install

# The demo ignores config.yaml, which may describe your own data by now.
demo: install
	$(BIN)/snakemake --cores all --configfile workflow/project/config.yaml --replace-workflow-config
	@echo "Open results/latest/report.html"

# Idle OpenMP threads must sleep, or they take the other test process's core. The tests start Python
# hundreds of times, so it must keep its bytecode. Sorted by size, the longest files would come last.
test: install
	OMP_WAIT_POLICY=PASSIVE PYTHONDONTWRITEBYTECODE= THP_MEM_ALLOC_ENABLE=1 \
	  $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# make bench ROOT=/data/kitti ONLY='scan cache'
bench: install
	@$(BIN)/python -m benchmarks "$(patsubst ~/%,$(HOME)/%,$(ROOT))" $(if $(ONLY),--only $(ONLY))

install: .venv/installed .venv/open3d-loads

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable '.[dev]'
	touch $@

# Open3D needs these system libraries even without a screen.
.venv/open3d-loads: | .venv/installed
	@$(BIN)/python -c 'import open3d' 2>/dev/null \
	  || { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qq -y $(OPEN3D_LIBRARIES); } \
	  || { echo "Open3D does not load. Run: sudo apt-get install $(OPEN3D_LIBRARIES)"; exit 1; }
	$(BIN)/python -c 'import open3d'
	touch $@
