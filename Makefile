# `make demo` and `make test` set up all that they need, in .venv.
PYTHON ?= python3
export PATH := $(CURDIR)/.venv/bin:$(PATH)
# Passed through the environment, so that no shell reads a path as code.
unexport DATA
export OFPIPE_DATA := $(value DATA)

CPP := $(shell find ofpipe -name '*.cpp' -o -name '*.h' -o -name '*.cu')
ALL_CPP := $(CPP) $(wildcard tools/fuzz/*.cpp tools/fuzz/*.h benchmarks/*.cpp)
INSTALL := .venv/bin/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=build/core

.PHONY: demo test lint format hooks docs sanitize check-cuda check-aarch64 check-wheel check-lowest dev bench

demo: .venv/demo-packages .venv/ofpipe
	.venv/bin/python examples/demo.py "$$OFPIPE_DATA"

# `dev` installs DALI on Linux, so its tests must not be skipped there.
test: dev
	OFPIPE_REQUIRE_DALI=1 .venv/bin/pytest -n 2

lint: dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports --no-cache
	.venv/bin/clang-format --dry-run --Werror $(ALL_CPP)
	OFPIPE_REQUIRE_CORE=1 .venv/bin/pip wheel --quiet --no-build-isolation --no-deps . \
		--wheel-dir build/wheel -Cbuild-dir=build/strict -Ccmake.define.OFPIPE_WERROR=ON

format: dev
	.venv/bin/ruff check --fix .
	.venv/bin/ruff format .
	.venv/bin/clang-format -i $(ALL_CPP)

docs: .venv/docs-packages
	.venv/bin/python docs/site/build.py

hooks: dev .venv/hooks-packages
	.venv/bin/pre-commit install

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

LOWEST_TESTS ?= $(addprefix tests/,base cli convert deferred inspect listing nn ops records sources \
	storage top_level torch_loader augment/test_pixels.py project/test_formats.py \
	$(patsubst %,backends/test_%.py,broken_images depth_and_alpha) \
	$(patsubst %,core/test_%.py,core_masks decode like_pillow) \
	$(patsubst %,image_loader/test_%.py,buckets_and_pixels loader loader_pixels resume) \
	$(patsubst %,pipeline/test_%.py,fill following odd_targets reading_targets transforms))
# These tests need more libraries, or a newer torchvision to compare with.
LEFT_OUT := test_styles test_trainers hugging_face_dataset compiled_schema exact_masks
# These need newer releases, as docs/trust.md says under "Versions".
LEFT_OUT += ragged_batch_compiles Last-Modified

# Builds and tests with each dependency at its lower bound.
check-lowest: export PATH := $(CURDIR)/build/lowest/bin:$(PATH)
check-lowest: build/lowest/packages
	.venv/bin/uv pip install --quiet --python build/lowest --no-build-isolation --no-deps \
		--editable . -Cbuild-dir=build/lowest/core
	build/lowest/bin/python tools/lowest_versions.py --check
	build/lowest/bin/pytest -n 2 $(LOWEST_TESTS) -k 'test $(LEFT_OUT:%=and not %)'

build/lowest/packages: .venv/lowest-packages
	.venv/bin/uv venv --quiet --clear --python .venv/bin/python build/lowest
	.venv/bin/python tools/lowest_versions.py > build/lowest/pins
	.venv/bin/uv pip install --quiet --python build/lowest -r build/lowest/pins --group test
	touch $@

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

.venv/ofpipe: .venv/demo-packages CMakeLists.txt ofpipe/_version.py $(CPP)
	$(INSTALL)
	touch $@
