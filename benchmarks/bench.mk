# The benchmarks behind `make bench WHAT=<name>`. The Makefile includes this file, and
# docs/performance.md gives each benchmark's method and results.
#
# A benchmark has three variables: ABOUT.<name> describes it, NEEDS.<name> lists what must be built
# or downloaded first, and RUN.<name> is its command.

# How many times each side of a comparison is measured.
ROUNDS ?= 3
# PyTorch is timed with this allocator, which makes it faster.
TCMALLOC ?= /usr/lib/x86_64-linux-gnu/libtcmalloc_minimal.so.4

STAGED_JARS := $(STAGE)/firesteel.jar:$(STAGE)/firesteel-examples.jar:$(STAGE)/firesteel-benchmarks.jar
scala_bench = $(SPARK_JAVA) $(2) -cp "$(STAGED_JARS):$(SPARK_JARS)" firesteel.benchmarks.$(1)
peer_bench = $(WITH_PEERS) $(TORCH_PYTHON) benchmarks/python/$(1)
# conda-forge's oneDNN needs a newer C++ library than the system's, which the JVM would load.
WITH_ENGINES = LD_PRELOAD="$(wildcard $(FIRESTEEL_LIBRARY_PATH)/libstdc++.so.6)"

ABOUT.beliefs := Boltzmann machines against BernoulliRBM of scikit-learn (needs TORCH_PYTHON)
NEEDS.beliefs := $(PEER_PACKAGE) $(DOWNLOADED_FASHION_MNIST)
RUN.beliefs = $(call peer_bench,against_bernoulli_rbm.py) "$(FASHION_MNIST)"

ABOUT.compare := This checkout against BASELINE, which is the target/stage folder of another
NEEDS.compare := stage $(TABLES) $(DOWNLOADED_FASHION_MNIST)
RUN.compare = $(WITH_ENGINES) $(call scala_bench,AgainstBaseline) \
	"$(BASELINE)" "$(FASHION_MNIST)" $(TABLES) $(ROUNDS) '$(WORK)'

ABOUT.embeddings := Training steps on a small and a large embedding table
NEEDS.embeddings := stage
RUN.embeddings = $(call scala_bench,Embeddings) $(ROUNDS)

ABOUT.gemm := Matrix multiplication against the peak speed of the CPU
RUN.gemm := cargo bench --locked --bench gemm

ABOUT.layers := Each layer on the native engine against oneDNN (needs make engines)
NEEDS.layers := stage
RUN.layers = $(WITH_ENGINES) $(call scala_bench,AgainstOneDnn) $(ROUNDS) '$(WORK)'

ABOUT.memory := Large fits in small heaps, and the least heap that works (needs TORCH_PYTHON)
NEEDS.memory := $(PEER_PACKAGE) $(TABLES)
RUN.memory = $(call peer_bench,small_heaps.py) $(TABLES) '$(WORK)'

ABOUT.networks := Steps of whole networks against PyTorch and ONNX Runtime (needs TORCH_PYTHON)
NEEDS.networks := stage
RUN.networks = $(WITH_ENGINES) PYTHONPATH=scripts $(call scala_bench,AgainstPyTorch) \
	"$(TORCH_PYTHON)" "$(TCMALLOC)" $(ROUNDS) '$(WORK)'

# The models as OpenVINO runs them. Converting and quantising them takes minutes, so they are kept.
OPENVINO_MODELS := target/openvino
$(OPENVINO_MODELS)/ready: | $(PEER_PACKAGE) $(TABLES)
	$(call peer_bench,openvino_models.py) $(TABLES) $(@D)
	touch $@

ABOUT.openvino := Published text and image models against OpenVINO (needs TORCH_PYTHON)
NEEDS.openvino := $(PEER_PACKAGE) $(TABLES) $(OPENVINO_MODELS)/ready
RUN.openvino = $(call peer_bench,against_openvino.py) \
	$(TABLES) $(OPENVINO_MODELS) $(ROUNDS) '$(WORK)'

ABOUT.page := Rewrites the first table and the chart of docs/performance.md (needs TORCH_PYTHON)
NEEDS.page := stage $(TOOLS)/ready $(DOWNLOADED_FASHION_MNIST)
define RUN.page
$(call scala_bench,AgainstSpark) "$(FASHION_MNIST)" 1 '100 L-BFGS.*OpenBLAS' >target/page.txt
PYTHONPATH=scripts $(call scala_bench,AgainstPyTorch) "$(TORCH_PYTHON)" "$(TCMALLOC)" $(ROUNDS) \
	'(?<! lenet| lenetBatches) (native|torch|packed|onnxruntime)' >>target/page.txt
$(TOOLS)/bin/python benchmarks/python/performance_page.py target/page.txt
endef

ABOUT.published := Published text and image models against their own runtimes (needs TORCH_PYTHON)
NEEDS.published := $(PEER_PACKAGE) $(TABLES)
RUN.published = $(call peer_bench,against_runtimes.py) $(TABLES) $(ROUNDS) '$(WORK)'

ABOUT.python := One fit from Python against the same fit from Scala
NEEDS.python := stage wheel $(DOWNLOADED_FASHION_MNIST)
RUN.python = SPARK_LOCAL_IP=127.0.0.1 PYTHONPATH=scripts $(TOOLS)/bin/python \
	benchmarks/python/python_against_scala.py "$(FASHION_MNIST)" $(STAGE)/firesteel-examples.jar

ABOUT.queries := Filters and extra columns around transform
NEEDS.queries := stage $(DOWNLOADED_FASHION_MNIST)
RUN.queries = $(call scala_bench,Queries,-Xmx4g) "$(FASHION_MNIST)" $(ROUNDS) '$(WORK)'

ABOUT.scoring := transform against predict_batch_udf with PyTorch (needs TORCH_PYTHON)
NEEDS.scoring := stage $(PEER_PACKAGE) $(DOWNLOADED_FASHION_MNIST)
RUN.scoring = $(call peer_bench,against_batch_udf.py) \
	"$(FASHION_MNIST)" $(STAGE)/firesteel-examples.jar '$(WORK)'

ABOUT.spark := MultilayerPerceptronClassifier against the one in Spark (needs OpenBLAS)
NEEDS.spark := stage $(DOWNLOADED_FASHION_MNIST)
RUN.spark = $(call scala_bench,AgainstSpark) "$(FASHION_MNIST)" $(ROUNDS) '$(WORK)'

# Here ROUNDS is the number of train/test splits.
ABOUT.tables := The tabular estimators against boosted trees and RealMLP (needs TORCH_PYTHON)
NEEDS.tables := $(PEER_PACKAGE) $(TABLES) $(MOVIELENS)
RUN.tables = $(call peer_bench,against_trees.py) $(TABLES) $(MOVIELENS) $(ROUNDS) '$(WORK)'

ABOUT.training := Mini-batch training on Spark: workers, executors, rounds and idle cores
NEEDS.training := stage $(DOWNLOADED_FASHION_MNIST)
RUN.training = $(call scala_bench,Training) "$(FASHION_MNIST)" $(ROUNDS) '$(WORK)'

ABOUT.tuner := TextEmbedderTuner against the trainer of sentence-transformers (needs TORCH_PYTHON)
NEEDS.tuner := $(PEER_PACKAGE) $(TABLES)
RUN.tuner = $(call peer_bench,against_sentence_trainer.py) $(TABLES)

BENCHMARKS := $(sort $(patsubst ABOUT.%,%,$(filter ABOUT.%,$(.VARIABLES))))
LIST_BENCHMARKS = $(if $(WHAT),echo "There is no benchmark named $(WHAT).";) \
	echo "Run make bench WHAT=<name>, with one of these names:"; \
	printf '  %-12s%s\n' $(foreach name,$(BENCHMARKS),$(name) '$(ABOUT.$(name))'); \
	test -z "$(WHAT)"
