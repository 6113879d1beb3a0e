# `make demo` and `make test` set up all that they need, in .venv.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Passed through the environment, so that no shell reads a path as code.
unexport DATA
export OFPIPE_DATA := $(value DATA)

CPP := $(shell find ofpipe -name '*.cpp' -o -name '*.h' -o -name '*.cu')
ALL_CPP := $(CPP) $(wildcard tools/fuzz/*.cpp tools/fuzz/*.h benchmarks/*.cpp)
INSTALL := .venv/bin/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/core

.PHONY: demo test lint format sanitize check-cuda check-aarch64 check-wheel dev bench

demo: .venv/demo-packages .venv/ofpipe
	.venv/bin/python examples/demo.py "$$OFPIPE_DATA"

test: dev
	.venv/bin/pytest -n 2

lint: dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/clang-format --dry-run --Werror $(ALL_CPP)
	OFPIPE_REQUIRE_CORE=1 .venv/bin/pip wheel --quiet --no-build-isolation --no-deps . \
		--wheel-dir build/wheel -Cbuild-dir=build/strict -Ccmake.define.OFPIPE_WERROR=ON

format: dev
	.venv/bin/ruff check --fix .
	.venv/bin/ruff format .
	.venv/bin/clang-format -i $(ALL_CPP)

sanitize: dev
	.venv/bin/python tools/fuzz/run.py quick

# Needs no GPU, and ends with a rehearsal of the GPU check. `make sanitize` runs the same kernels as host C++.
check-cuda: dev
	.venv/bin/python tools/gpu/compile_kernels.py
	.venv/bin/python tools/cuda_on_host.py tests/data/odd
	.venv/bin/python tools/gpu_check.py --device cpu

# Needs g++-aarch64-linux-gnu and qemu-user.
check-aarch64: dev
	.venv/bin/python tools/fuzz/run.py aarch64

# With another torch than the tests have.
check-wheel: dev
	.venv/bin/python tools/check_install.py wheel --torch torch==2.13.0

bench: dev .venv/bench-packages
	.venv/bin/python benchmarks/loader.py "$${OFPIPE_DATA:?name a folder of photos with DATA=}"
	.venv/bin/python benchmarks/recipes.py "$$OFPIPE_DATA"

dev: .venv/dev-packages .venv/ofpipe

.venv/bin/pip:
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --upgrade 'pip>=25.1'

.venv/%-packages: pyproject.toml | .venv/bin/pip
	.venv/bin/pip install --quiet --group $*
	touch $@

.venv/ofpipe: .venv/demo-packages CMakeLists.txt $(CPP)
	$(INSTALL)
	touch $@
