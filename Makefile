PYTHON ?= python3
ORT_OLDEST := 1.24.4
DIST := dist
FUZZ_SECONDS := 120
ADDRESS_CHECKS := address,undefined
# `make check` lints what differs from this commit, and runs these tests.
BASE := HEAD
TESTS := tests/unit tests/ops tests/system/test_layers.py tests/runtime/test_api.py
# The tests take an unoptimised build, which is quicker to make.
ARM64_TYPE := Release

BIN := $(CURDIR)/.venv/bin
VENV := .venv/installed
CXX_FILES = $(shell git ls-files '*.cc' '*.h')
CHANGED = $(shell git diff --name-only --diff-filter=d $(BASE) && git ls-files --others --exclude-standard)
CHANGED_CXX = $(filter %.cc %.h,$(CHANGED))
# A header is linted with the source of its name.
CHANGED_SOURCES = $(wildcard $(sort $(CHANGED_CXX:.h=.cc)))
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
export PATH := $(BIN):$(PATH)

# $(call need,TEST,PACKAGES) installs Debian's PACKAGES unless the command TEST succeeds.
need = @$(1) >/dev/null 2>&1 || { $(SUDO) apt-get update && \
       $(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(2); }
configure = $(BIN)/cmake -S . -B $(@D) -G Ninja -DCMAKE_BUILD_TYPE=Release -DHEXGLASS_TESTS=ON \
            -DCMAKE_UNITY_BUILD=ON -DPython_EXECUTABLE=$(BIN)/python

.PHONY: build plugin quick check docs demo test lint format bench fuzz wheel arm64-wheel venv compiler cross-compiler git chromium clang-tools
# The builds share one folder of fetched headers, and Ninja uses every core by itself.
.NOTPARALLEL:

build: plugin
	$(BIN)/cmake --build build/release

plugin: build/release/build.ninja
	$(BIN)/cmake --build build/release --target hexglass
	$(BIN)/cmake --install build/release --prefix python

# An unoptimised plugin that builds in a quarter of the time, for working on the code.
quick: build/quick/build.ninja
	$(BIN)/cmake --build build/quick --target hexglass
	$(BIN)/cmake --install build/quick --prefix python

check: quick | git clang-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	echo $(CHANGED_CXX) | xargs -r clang-format --dry-run -Werror
	echo $(CHANGED_SOURCES) | xargs -r -n 1 -P $$(nproc) clang-tidy --quiet -p build/quick
	$(BIN)/cmake --build build/quick --target unit_tests write_docs
	$(BIN)/ctest --test-dir build/quick --output-on-failure
	$(BIN)/pytest --quiet --numprocesses 2 --dist worksteal --hypothesis-profile quick $(TESTS)

docs: build/quick/build.ninja
	$(BIN)/cmake --build build/quick --target write_docs
	build/quick/tests/write_docs docs

demo: plugin
	$(BIN)/python examples/sentence_similarity.py

test: build build/address/build.ninja build/thread/build.ninja build/ort-oldest build/arm64-packages | git chromium
	$(BIN)/cmake --build build/address
	$(BIN)/cmake --build build/thread
	$(BIN)/ctest --test-dir build/release --output-on-failure
	rm -rf build/arm64-wheel
	$(MAKE) arm64-wheel DIST=build/arm64-wheel ARM64_TYPE=None
	$(BIN)/cmake build/arm64 -DHEXGLASS_TESTS=ON
	$(BIN)/cmake --build build/arm64 --target unit_tests
	$(BIN)/ctest --test-dir build/arm64 --output-on-failure --tests-regex unit_tests
	$(BIN)/pytest --numprocesses 2 --dist worksteal

lint: build/address/build.ninja | git clang-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	clang-format --dry-run -Werror $(CXX_FILES)
	$(BIN)/cmake --build build/address --target tidy

format: $(VENV) | git clang-tools
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	clang-format -i $(CXX_FILES)

bench: plugin
	$(BIN)/python -m bench $(MODELS)

# Only the parsers are built with Clang. Its release 14 has no _Float16, with which they do not compute.
PARSERS := $(addprefix src/,base/parse base/text compiler/cache dump/settings options/option_table options/options \
             options/tuning precompiled/compatibility precompiled/context_node runtime/power)
fuzz: plugin
	$(call need,ls /usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer-*,clang libclang-rt-dev)
	clang++ -std=c++20 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_Float16=__fp16 \
	  -DFMT_HEADER_ONLY -Isrc $(addprefix -isystem build/deps/,fmt nlohmann_json) tests/support/fuzz_parsers.cc \
	  $(PARSERS:=.cc) build/release/libhexglass_core.a -Wl,--allow-multiple-definition -o build/fuzz_parsers
	mkdir -p build/corpus
	build/fuzz_parsers build/corpus tests/support/fuzz_seeds -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=build/

wheel: $(VENV) | compiler
	$(BIN)/pip wheel --no-deps --wheel-dir $(DIST) .

arm64-wheel: $(VENV) | cross-compiler
	_PYTHON_HOST_PLATFORM=linux-aarch64 $(BIN)/pip wheel --no-deps --no-build-isolation --wheel-dir $(DIST) . \
	  -C build-dir=build/arm64 -C cmake.build-type=$(ARM64_TYPE) -C cmake.define.HEXGLASS_TESTS=OFF \
	  -C cmake.define.CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/arm64.cmake

venv: $(VENV)

# The package is installed without its plugin, which `make build` compiles incrementally.
$(VENV): pyproject.toml CMakeLists.txt
	$(call need,$(PYTHON) -c 'import ensurepip',python3-venv ca-certificates)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]' --config-settings wheel.cmake=false
	touch $@

build/release/build.ninja: | $(VENV) compiler
	$(configure)

build/address/build.ninja build/thread/build.ninja: | $(VENV) compiler
	$(configure) -DHEXGLASS_SANITIZE=$(subst address,$(ADDRESS_CHECKS),$(notdir $(@D)))

# Like None, this build type has no flags, but it recompiles only the layers that changed.
build/quick/build.ninja: | $(VENV) compiler
	$(configure) -DCMAKE_BUILD_TYPE=Quick

build/ort-oldest: | $(VENV)
	$(BIN)/pip install --quiet --no-deps --target $@ onnxruntime==$(ORT_OLDEST)

build/arm64-packages: | $(VENV)
	$(BIN)/pip install --quiet --no-deps --target $@ --only-binary :all: --platform manylinux_2_28_aarch64 \
	  --platform manylinux_2_34_aarch64 onnxruntime onnxruntime-qnn

cross-compiler:
	$(call need,(command -v aarch64-linux-gnu-g++ && command -v qemu-aarch64),g++-aarch64-linux-gnu qemu-user)

compiler:
	$(call need,command -v $(CXX),g++)

git:
	$(call need,command -v git,git)

chromium:
	$(call need,command -v chromium,chromium)

clang-tools:
	$(call need,(command -v clang-format && command -v run-clang-tidy),clang-format clang-tidy)
