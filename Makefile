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
WINDOWS_TYPE := Release
# Qualcomm's own wheels need 2_35 on x86-64, and 2_34 on ARM64.
MANYLINUX := manylinux_2_34
WINE_PACKAGES := build/wine/python/Lib/site-packages
# The rest of the suite needs Linux, or only repeats on Windows what the same compiler does there.
WINDOWS_TESTS := tests/portable tests/ops/test_common_layers.py tests/ops/test_shape.py $(addprefix tests/runtime/test_, \
  api.py cache.py compile_failures.py device_options.py dumps.py error_fields.py messages.py numbers.py options.py \
  placement.py precompiled.py profiling.py rebuilding.py regions.py)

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
# $(call build_wheel,PLATFORM,FOLDER)
build_wheel = $(BIN)/pip wheel --no-deps --no-build-isolation --wheel-dir $(2) . -C build-dir=build/$(1) \
              -C wheel.tags=py3-none-$(1) -C cmake.define.HEXGLASS_TESTS=OFF
# $(call linux_wheel,PROCESSOR,SETTINGS). auditwheel takes no tag of another processor, so the one that it finds is checked.
linux_wheel = $(call build_wheel,linux_$(1),build/unchecked) $(2) && \
              rm -f $(DIST)/hexglass-*manylinux*_$(1).whl && $(BIN)/auditwheel repair -w $(DIST) build/unchecked/*_$(1).whl && \
              ls $(DIST)/hexglass-*-$(MANYLINUX)_$(1).whl

.PHONY: build plugin quick check docs demo test lint format bench fuzz venv compiler cross-compiler git chromium clang-tools wine
.PHONY: dist test-dist wheel arm64-wheel windows-wheels win_amd64 win_arm64 compile-windows test-windows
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
	$(BIN)/cmake build/linux_aarch64 -DHEXGLASS_TESTS=ON
	$(BIN)/cmake --build build/linux_aarch64 --target unit_tests
	$(BIN)/ctest --test-dir build/linux_aarch64 --output-on-failure --tests-regex unit_tests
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

# Only the parsers are built with Clang.
PARSERS := $(addprefix src/,base/parse base/text compiler/cache dump/settings options/option_table options/options \
             options/tuning precompiled/compatibility precompiled/context_node runtime/power)
fuzz: plugin
	$(call need,ls /usr/lib/llvm-*/lib/clang/*/lib/linux/libclang_rt.fuzzer-*,clang libclang-rt-dev)
	clang++ -std=c++20 -g1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	  -DFMT_HEADER_ONLY -Isrc $(addprefix -isystem build/deps/,fmt nlohmann_json) tests/support/fuzz_parsers.cc \
	  $(PARSERS:=.cc) build/release/libhexglass_core.a -Wl,--allow-multiple-definition -o build/fuzz_parsers
	mkdir -p build/corpus
	build/fuzz_parsers build/corpus tests/support/fuzz_seeds -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=build/

dist: wheel arm64-wheel windows-wheels
	$(BIN)/python -m build --sdist --no-isolation --outdir $(DIST)

# Installs each wheel that can run here outside the checkout, and runs a model with it.
test-dist: dist test-windows
	HEXGLASS_WHEEL=$$(realpath $(DIST)/*$(MANYLINUX)_x86_64.whl) $(BIN)/pytest tests/system/test_packaging.py

wheel: $(VENV) | compiler
	$(call linux_wheel,x86_64,)

arm64-wheel: $(VENV) | cross-compiler
	$(call linux_wheel,aarch64,-C cmake.build-type=$(ARM64_TYPE) -C cmake.define.CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/arm64.cmake)

windows-wheels: win_amd64 win_arm64

win_amd64 win_arm64: $(VENV)
	$(call build_wheel,$@,$(DIST)) -C cmake.build-type=$(WINDOWS_TYPE) \
	  -C cmake.define.CMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/windows.cmake \
	  -C cmake.define.ZIG_PROCESSOR=$(if $(filter win_amd64,$@),x86_64,aarch64)

# Without linking, which would take minutes more.
compile-windows: $(VENV)
	$(BIN)/cmake -S . -B build/windows-objects -G Ninja -DCMAKE_BUILD_TYPE=None -DCMAKE_UNITY_BUILD=ON \
	  -DCMAKE_TOOLCHAIN_FILE=$(CURDIR)/cmake/windows.cmake -DZIG_PROCESSOR=x86_64 -DPython_EXECUTABLE=$(BIN)/python
	$(BIN)/cmake --build build/windows-objects --target hexglass_core CMakeFiles/hexglass.dir/Unity/unity_0_cxx.cxx.obj

# The Linux plugin is for the precompiled models that go both ways.
test-windows: plugin win_amd64 build/wine/ready
	$(BIN)/cmake build/win_amd64 -DHEXGLASS_TESTS=ON
	$(BIN)/cmake --build build/win_amd64 --target shim_backend
	tools/wine-python -m pip install --quiet --no-deps --no-index --force-reinstall --no-warn-script-location $(DIST)/hexglass-*-win_amd64.whl
	$(BIN)/pytest --quiet tests/wine
	@tools/wine-python -m pytest --numprocesses 2 --dist worksteal -m "not linux" $(WINDOWS_TESTS)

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

build/wine/ready: pyproject.toml | $(VENV) wine
	rm -rf build/wine
	$(BIN)/python tools/fetch_windows_python.py build/wine/python
	$(BIN)/pip install --quiet --target $(WINE_PACKAGES) --platform win_amd64 --python-version 3.12 --only-binary :all: \
	  colorama huggingface_hub hypothesis jinja2 onnx onnxruntime onnxruntime-qnn pip pytest pytest-xdist rich typer
	$(BIN)/python-zig c++ -target x86_64-windows-gnu -O2 -s -shared tools/bcryptprimitives.cc \
	  -o build/wine/python/bcryptprimitives.dll
	touch $@

wine:
	$(call need,command -v wine,wine wine64)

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
