CARGO ?= cargo
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
RESOLVENT := $(TARGET)/release/resolvent
TOOLS := $(TARGET)/python-tools

# Open MPI refuses to start as root, as in a container, or with more ranks than cores.
MPIRUN := OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 \
	PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe mpirun

.PHONY: run test lint bench install build setup reference pictures learning
.PHONY: test-slurm test-hosts test-full-disk test-mpich test-kills fuzz

run: build
	mkdir -p out
	cd out && $(MPIRUN) -n 2 "$(RESOLVENT)" run ../configs/ct.toml --overwrite
	cd out && "$(RESOLVENT)" report ct.result.h5 && "$(RESOLVENT)" report ct.result.h5 -o ct.png
	@echo "The result is out/ct.result.h5; look at out/ct.png or out/ct.report.html"

test: setup
	$(CARGO) test --release --locked --no-fail-fast
	"$(TARGET)/release/examples/rosenbrock"
	cd "$(TARGET)/tmp" && rm -f linear.result.h5 && $(MPIRUN) -n 2 ../release/examples/linear

# These need root, for namespaces in which everything that they start ends with them. See docs/cluster.md.
test-slurm test-hosts test-full-disk: build
	scripts/cluster/$(@:test-%=%).sh "$(RESOLVENT)"

# MPICH=PREFIX for one that is not Debian's. It is built apart, and hardly optimised. Its ranks spin
# while they wait, so there are only four.
test-mpich: MPICH_TOOL = $(if $(MPICH),$(MPICH)/bin/$1,$1.mpich)
test-mpich: setup
	MPICC=$(call MPICH_TOOL,mpicc) $(CARGO) build --release --locked --target-dir "$(TARGET)/mpich" \
		--config profile.release.package.resolvent.opt-level=1
	RANKS=4 $(if $(MPICH),LD_LIBRARY_PATH=$(MPICH)/lib) \
		scripts/cluster/ranks.sh "$(TARGET)/mpich/release/resolvent" $(call MPICH_TOOL,mpiexec)

test-kills: setup
	RESOLVENT_KILLS=200 $(CARGO) test --release --locked --test faults -- --nocapture kills::

fuzz: setup
	fuzz/run.sh $(FORMATS)

lint: setup $(TOOLS)/ready
	$(CARGO) fmt --check
	$(CARGO) fmt --check --manifest-path fuzz/Cargo.toml
	$(CARGO) clippy --release --locked --all-targets -- -D warnings
	$(CARGO) clippy --release --locked --all-targets --no-default-features -- -D warnings
	"$(TOOLS)/bin/ruff" check .
	"$(TOOLS)/bin/ruff" format --check .
	"$(TOOLS)/bin/mypy" benches scripts tests
	shellcheck -x scripts/*.sh scripts/cluster/*.sh fuzz/run.sh jobs/* .ci/run tests/manual/*.sh tests/manual/bin/*

# Rewrites the tables of docs/benchmarks.md, which names the peers. BENCH=ct does one.
bench: setup
	CARGO="$(CARGO)" python3 scripts/bench.py $(BENCH)

# Trains every model and prints the tables of docs/learning.md.
learning: setup
	$(CARGO) bench --locked --bench learning

# These two rewrite the generated parts of docs/.
reference: build
	"$(RESOLVENT)" schema --markdown >docs/reference.md

pictures: build $(TOOLS)/ready
	"$(TOOLS)/bin/python" scripts/pictures.py "$(RESOLVENT)"

install: setup
	$(CARGO) install --locked --path .

build: setup
	$(CARGO) build --release --locked

setup:
	@sh scripts/setup.sh

# The linters, and what the manual's pictures and Python examples need.
$(TOOLS)/ready: Makefile
	python3 -m venv "$(TOOLS)"
	"$(TOOLS)/bin/pip" install --quiet ruff==0.17.9 mypy==2.5.0 numpy h5py h5netcdf xarray matplotlib pillow
	touch "$@"
