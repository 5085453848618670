# `make help` lists the targets, and docs/development.md explains them.
# Building needs JDK 17 or 21, Rust, Python with pip, and make, but no root. The tests need
# Python 3.11 or later. Everything else is downloaded into target/ on first use.

# The latest release. Every sample of its manual must still run, which `make test-slow` checks.
RELEASE := 8da1595a4fafda10ea5d3b6faabde8803d7e46a4

# Settings, which the command line can override.

PYTHON ?= python3
# A Python that has PyTorch and the other libraries that Firesteel is compared with.
TORCH_PYTHON ?= $(PYTHON)
# A folder that holds Fashion-MNIST's four IDX files. The default one is downloaded.
FASHION_MNIST ?= target/fashion-mnist
# The jars carry the Rust library for this machine (host), or those for any Linux (portable).
LIBRARIES ?= host
# The tests that test-rust, test-jvm and test-python run: quick or slow.
GROUP := quick
# The Scala suites that test-slow runs on Spark 3.5: all, or only those that are sensitive to it.
ON_SPARK_35 ?= all
# What test-slow does when MKL, oneDNN or JDK 25 is missing: warn or fail.
MISSING_TOOLS ?= warn
# A regular expression that picks the rows of a benchmark, or the models of test-published.
WORK ?= .
# The folder of MKL and oneDNN. By default they are those that `make engines` installs.
ENGINES := target/tools/engines
FIRESTEEL_LIBRARY_PATH ?= $(abspath $(wildcard $(ENGINES)/lib))
export FIRESTEEL_LIBRARY_PATH
# A second JDK, on which the tests of the JNI bridge run again.
JDK25_HOME ?= $(firstword $(wildcard /usr/lib/jvm/*-25-*))
export JDK25_HOME

# Tools and data.

SBT_VERSION := 1.12.14
SBT_SHA256 := 1750c8fb61c2d2f82da40b2cd9014f4d8a1bd49a361402ea5b1cec061ed66578
SBT_JAR := target/tools/sbt-launch-$(SBT_VERSION).jar
# A build is too short for the JVM's optimising compiler to pay off.
SBT = cd jvm && java -Xmx2g -Xss4m -XX:+UseParallelGC -XX:TieredStopAtLevel=1 \
	-XX:ReservedCodeCacheSize=256m -Dsbt.server.autostart=false \
	-Dfiresteel.libraries=$(LIBRARIES) $(SBT_OPTIONS) -jar ../$(SBT_JAR)
SBT_NEEDS := $(SBT_JAR) $(filter portable,$(LIBRARIES))
TOOLS := target/tools/python
PACKAGING := target/tools/packaging
BUILD_WHEEL := hatchling build --target wheel --directory
# TORCH_PYTHON gets the package in this folder, so that its own environment is left unchanged.
PEER_PACKAGE := target/tools/for-peers
WITH_PEERS := SPARK_LOCAL_IP=127.0.0.1 PYTHONPATH="$(CURDIR)/scripts:$(CURDIR)/$(PEER_PACKAGE)"

DOWNLOADED_FASHION_MNIST := $(filter target/fashion-mnist,$(FASHION_MNIST))
RESNET18 := target/resnet18.safetensors
RESNET18_SHA256 := 80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612
MOVIELENS := target/movielens
TABLES := target/tables
RELEASED_MANUAL := target/released-manual

STAGE := target/stage
SPARK_JAVA := SPARK_LOCAL_IP=127.0.0.1 java @jvm/spark.jvmopts \
	-Dlog4j2.configurationFile=jvm/examples/log4j2.properties
SPARK_JARS = $$(cat $(STAGE)/firesteel.classpath)

.PHONY: help demo examples jar wheel dist publish-local stage portable engines clean \
	test test-slow test-rust test-jvm test-python test-connect test-published test-settings soak \
	check-install lint format fixtures bench

help: ## List the targets
	@awk -F ':.*## ' '/^## / {print "\n" substr($$0, 4)} \
		/^[a-z-]+:.*## / {printf "  %-16s%s\n", $$1, $$2}' Makefile

## Running

submit = $(SPARK_JAVA) -Xmx3g -cp "$(SPARK_JARS)" org.apache.spark.deploy.SparkSubmit \
	--master 'local[*]' --jars $(STAGE)/firesteel.jar --class firesteel.examples.$(1) \
	$(STAGE)/firesteel-examples.jar

demo: stage $(DOWNLOADED_FASHION_MNIST) ## Train three networks on Fashion-MNIST with spark-submit
	$(call submit,Demo) "$(FASHION_MNIST)"

examples: stage $(DOWNLOADED_FASHION_MNIST) $(RESNET18) $(MOVIELENS) ## Run the programs in jvm/examples
	$(call submit,TabularRegression)
	$(call submit,Recommender) $(MOVIELENS)
	$(call submit,Autoencoder) "$(FASHION_MNIST)"
	$(call submit,Pretraining) "$(FASHION_MNIST)"
	$(call submit,LeNet) "$(FASHION_MNIST)"
	$(call submit,SamplePictures) "$(FASHION_MNIST)" target/shoes
	$(call submit,FineTuning) target/shoes $(RESNET18) 96

include benchmarks/bench.mk

bench: $(NEEDS.$(WHAT)) ## Run the benchmark WHAT=<name>, or list the names
	$(or $(RUN.$(WHAT)),@$(LIST_BENCHMARKS))

## Building

# With "+", sbt builds for both Scala versions, and so for Spark 3.5 as well as Spark 4.
EACH_SCALA := +
SCALA_PATTERN := 2.1?
JARS := target/jars

jar: $(SBT_NEEDS) ## Build the jars for Spark 3.5 and Spark 4 into target/jars
	$(SBT) $(EACH_SCALA)library/package </dev/null
	mkdir -p $(JARS)
	cp jvm/library/target/scala-$(SCALA_PATTERN)/firesteel_$(SCALA_PATTERN)-0.1.0.jar $(JARS)

wheel: jar $(TOOLS)/ready ## Build the wheel there too, and install it beside the test tools
	FIRESTEEL_JARS=$(JARS) $(TOOLS)/bin/$(BUILD_WHEEL) $(JARS)
	$(TOOLS)/bin/pip install --quiet --no-deps --force-reinstall $(JARS)/*.whl

dist: LIBRARIES := portable
dist: portable jar ## Build jars and a wheel for any Linux into dist
	rm -rf dist
	mkdir dist
	cp $(JARS)/*.jar dist
	FIRESTEEL_JARS=dist $(PACKAGING)/bin/$(BUILD_WHEEL) dist
	$(PACKAGING)/bin/python scripts/checks/check_libraries.py dist/*.whl

# Zig links against an old glibc. Rust needs its standard library for both targets, and
# CROSS_RUST can name the bin folder of a second Rust that has them.
portable: $(PACKAGING)/ready
	PATH="$(CURDIR)/$(PACKAGING)/bin:$(addsuffix :,$(CROSS_RUST))$$PATH" \
		cargo zigbuild --release --locked --lib --target-dir target/portable \
		--target x86_64-unknown-linux-gnu.2.17 --target aarch64-unknown-linux-gnu.2.17

publish-local: $(SBT_NEEDS) ## Publish the jars to the local Ivy and Maven repositories
	$(SBT) +library/publishLocal +library/publishM2 </dev/null

stage: $(SBT_NEEDS) ## Put the library, the examples and the benchmarks into target/stage
	$(SBT) library/stage examples/stage benchmarks/stage </dev/null

engines: ## Install MKL and oneDNN with micromamba (Linux on x86-64)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(ENGINES)" --channel conda-forge \
		'onednn=3.13=omp*' mkl=2026.1 mkl-include llvm-openmp

clean: ## Delete everything that was built or downloaded
	rm -rf dist target jvm/target jvm/*/target jvm/project/project

## Testing

# The three languages run side by side, because each alone would leave a core idle.
test: ## Build for Spark 4, and run the quick tests
	$(MAKE) --jobs GROUP=quick test-jvm test-python test-rust
	@echo "The quick tests passed. make test-slow runs all the others."

# It waits for `test` if both are asked for, because two sbts cannot share one build folder.
test-slow: | $(filter test,$(MAKECMDGOALS)) ## Run all other tests: Spark 3.5, Connect, clusters, real data
	$(MAKE) --jobs GROUP=slow test-jvm test-python test-rust
	@echo "The slow tests passed."

# The low priority lets the longer chain of jar, Scala tests and Python tests go first.
CARGO_TEST := nice cargo test --locked --no-default-features
# A Python test is slow if it has one of these markers. jvm/project/Suites.scala lists Scala's.
SLOW_MARKERS := slow or heavy or torch

test-jvm: SBT_OPTIONS += -Dfiresteel.group=$(GROUP) -Dfiresteel.onSpark35=$(ON_SPARK_35) \
	-Dfiresteel.missingTools=$(MISSING_TOOLS)

ifeq ($(GROUP),quick)

test-jvm test-python: EACH_SCALA :=
test-jvm test-python: SCALA_PATTERN := 2.13
test-jvm test-python: JARS := target/spark4-jars

test-jvm: jar $(RESNET18)
	$(SBT) library/test </dev/null

test-python: wheel $(RESNET18)
	$(TOOLS)/bin/pytest -m 'not ($(SLOW_MARKERS))'

test-rust:
	GUARD_PAGES=after $(CARGO_TEST)

else ifeq ($(GROUP),slow)

test-jvm: jar $(RESNET18) $(RELEASED_MANUAL)
	$(SBT) +test </dev/null

test-python: wheel $(RESNET18) $(MOVIELENS) $(TABLES) $(RELEASED_MANUAL)
	$(TOOLS)/bin/pytest -m '$(SLOW_MARKERS)'
	$(TOOLS)/bin/pytest --connect -m 'not (heavy or torch)'

# cargo succeeds when a filter matches no test, so awk makes sure that the engines' test ran.
test-rust:
	GUARD_PAGES=before $(CARGO_TEST)
ifeq ($(FIRESTEEL_LIBRARY_PATH),)
	@echo "Left out: the checks of MKL and oneDNN, because FIRESTEEL_LIBRARY_PATH is unset. Run make engines."
	@test $(MISSING_TOOLS) != fail
else
	$(CARGO_TEST) --test kernels -- --ignored other_engines \
		| awk '{print} /ok\. 1 passed/ {passed = 1} END {exit !passed}'
	$(PYTHON) scripts/checks/check_headers.py "$(FIRESTEEL_LIBRARY_PATH)/../include"
endif

else
$(error GROUP is "$(GROUP)", but must be quick or slow)
endif

# TESTS is passed to pytest, to pick files or tests.
PYSPARK ?= 4.0.1
CONNECT_TOOLS := target/tools/pyspark-$(PYSPARK)
test-connect: $(CONNECT_TOOLS)/ready $(RESNET18) $(MOVIELENS) $(TABLES) $(RELEASED_MANUAL)
test-connect: wheel ## Run the Python tests through Spark Connect of PYSPARK=<version>
	$(CONNECT_TOOLS)/bin/pip install --quiet --no-deps --force-reinstall $(JARS)/*.whl
	$(CONNECT_TOOLS)/bin/pytest --connect -m 'not torch' $(TESTS)

test-published: $(TABLES) $(DOWNLOADED_FASHION_MNIST)
test-published: $(PEER_PACKAGE) ## Compare real published models with their own libraries
	$(WITH_PEERS) $(TORCH_PYTHON) scripts/checks/check_published.py $(TABLES) "$(FASHION_MNIST)" '$(WORK)'

# SEED picks the models and the values on which each setting is tried.
SEED ?= $(shell date +%s)
test-settings: SBT_OPTIONS := '-Dfiresteel.testOptions=-Xmx3g -Dfiresteel.test.settings=target/settings.json'
test-settings: $(SBT_NEEDS) ## Compare the settings in model files with the installed transformers
	$(WITH_PEERS) $(TORCH_PYTHON) scripts/fixtures/setting_fixtures.py target/settings.json $(SEED)
	$(SBT) 'library/testOnly *.SettingsSuite' </dev/null

soak: SBT_OPTIONS := '-Dfiresteel.testOptions=-Xms1g -Xmx1g -XX:+AlwaysPreTouch -Dfiresteel.test.soak -Dfiresteel.test.fuzz=5000'
soak: $(SBT_NEEDS) ## Run the long forms of the leak and fuzz tests, after make engines
	$(SBT) 'library/testOnly *.SoakSuite' 'library/testOnly *.FormatSuite *.BoundarySuite' </dev/null

WAYS ?= wheel git sbt
check-install: LIBRARIES := portable
check-install: dist $(if $(filter sbt,$(WAYS)),publish-local) ## Install as a new user would, and train
	$(PYTHON) scripts/checks/check_install.py $(WAYS)

## Changing the code

PYTHON_PARAMS := python/firesteel/ml/_params.py
GENERATE_PARAMS := $(TOOLS)/bin/python scripts/build/generate_params.py >target/params.py && \
	$(TOOLS)/bin/ruff format --quiet target/params.py

lint: $(TOOLS)/ready $(SBT_NEEDS) ## Check the formatting, the lints and Python's types
	$(GENERATE_PARAMS)
	@diff $(PYTHON_PARAMS) target/params.py || { \
		echo "$(PYTHON_PARAMS) does not follow from python/params.toml. Run make format."; exit 1; }
	$(TOOLS)/bin/ruff format --check
	$(TOOLS)/bin/ruff check
	$(TOOLS)/bin/mypy
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	$(SBT) scalafmtSbtCheck +scalafmtCheckAll +Test/compile </dev/null

format: $(TOOLS)/ready $(SBT_NEEDS) ## Format the code, and regenerate Python's params and docs/params.md
	$(GENERATE_PARAMS)
	cp target/params.py $(PYTHON_PARAMS)
	$(TOOLS)/bin/ruff format
	cargo fmt
	$(SBT) scalafmtSbt +scalafmtAll 'library/Test/runMain firesteel.docs.ParamsPage' </dev/null

record = $(WITH_PEERS) $(TORCH_PYTHON) scripts/fixtures/$(1)
fixtures: $(RESNET18) ## Record PyTorch's results in tests/fixtures again
	$(call record,make_fixtures.py) $(RESNET18)
	$(call record,table_fixtures.py)
	$(call record,objective_fixtures.py)
	$(call record,sequence_fixtures.py)
	$(call record,family_fixtures.py)
	$(call record,setting_fixtures.py) tests/fixtures/settings.json 1

# The rules below fetch the tools and the data.

$(SBT_JAR):
	$(PYTHON) -m pip install --quiet --upgrade --target target/tools/maven maven-artifact==0.3.5
	PYTHONPATH=target/tools/maven $(PYTHON) target/tools/maven/bin/maven-artifact \
		org.scala-sbt:sbt-launch:$(SBT_VERSION) $@.part
	$(PYTHON) scripts/download/check_sha256.py $@.part $(SBT_SHA256)
	mv $@.part $@

$(TOOLS)/ready: python/requirements-test.txt
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install --quiet --no-compile --requirement $<
	touch $@

target/tools/pyspark-%/ready: python/requirements-test.txt
	$(PYTHON) -m venv $(@D)
	sed '/^pyspark/s/==.*/==$*/' $< >$(@D)/requirements.txt
	$(@D)/bin/pip install --quiet --no-compile --requirement $(@D)/requirements.txt
	touch $@

$(PACKAGING)/ready:
	$(PYTHON) -m venv $(PACKAGING)
	$(PACKAGING)/bin/pip install --quiet cargo-zigbuild==0.24.1 ziglang==0.17.1 hatchling pyelftools
	touch $@

$(PEER_PACKAGE): wheel
	$(TORCH_PYTHON) -m pip install --quiet --no-deps --upgrade --target $@ $(JARS)/*.whl

target/tools/pyarrow:
	$(PYTHON) -m pip install --quiet --target $@ pyarrow

# It depends on this file, so that it follows a change of RELEASE.
$(RELEASED_MANUAL): Makefile
	@git cat-file -e '$(RELEASE)^{commit}' 2>/dev/null || { \
		echo "The tests read the manual of release $(RELEASE) from git, but this copy lacks that commit."; \
		echo "Use a full clone, or run git fetch --unshallow in a shallow one."; exit 1; }
	rm -rf $@ $@.part
	mkdir -p $@.part
	git archive --output $@.tar $(RELEASE) README.md docs
	tar -x -f $@.tar -C $@.part
	rm $@.tar
	mv $@.part $@

$(RESNET18):
	mkdir -p target
	$(PYTHON) -c 'import sys, urllib.request; urllib.request.urlretrieve(*sys.argv[1:])' \
		https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors $@.part
	$(PYTHON) scripts/download/check_sha256.py $@.part $(RESNET18_SHA256)
	mv $@.part $@

target/fashion-mnist:
	$(PYTHON) scripts/download/fetch_fashion_mnist.py $@

$(MOVIELENS): | target/tools/pyarrow
	PYTHONPATH=target/tools/pyarrow $(PYTHON) scripts/download/fetch_movielens.py $@

$(TABLES): | target/tools/pyarrow
	PYTHONPATH=target/tools/pyarrow $(PYTHON) scripts/download/fetch_tables.py $@
