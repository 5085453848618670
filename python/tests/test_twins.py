"""Whatever the JVM has, Python has under the same name."""

import inspect
import json
import re
from zipfile import ZipFile

import pytest
from pyspark.ml.param import Param

import firesteel
from firesteel import ml, models, nn
from firesteel.ml import _keywords
from firesteel.nn import _json

pytestmark = pytest.mark.classic("it reads the JVM's classes")


def concrete_classes(spark, package, parent):
    """The classes of a package of the jar that extend `parent`."""
    load = spark._jvm.org.apache.spark.util.Utils.classForName
    names = re.findall(
        rf"^firesteel/{package}/(\w+)\.class$",
        "\n".join(ZipFile(firesteel.jar_path()).namelist()),
        re.M,
    )
    found = {name: load(f"firesteel.{package}.{name}", False, False) for name in names}
    base, abstract = load(parent, False, False), spark._jvm.java.lang.reflect.Modifier.isAbstract
    return {
        name: kind
        for name, kind in found.items()
        if base.isAssignableFrom(kind) and not abstract(kind.getModifiers())
    }


def test_every_stage_has_each_param_getter_and_setter(spark):
    stages = concrete_classes(spark, "ml", "org.apache.spark.ml.PipelineStage")
    assert len(stages) == 25
    for name, kind in stages.items():
        methods = {method.getName(): method for method in kind.getMethods()}
        params = {
            method_name
            for method_name, method in methods.items()
            if method.getParameterCount() == 0
            and method.getReturnType().getName().endswith("Param")
        }
        twin = getattr(ml, name)
        assert {key for key in dir(twin) if isinstance(getattr(twin, key), Param)} == params, name
        accessors = {
            verb + param[0].upper() + param[1:] for verb in ("get", "set") for param in params
        }
        assert {key for key in accessors & methods.keys() if not hasattr(twin, key)} == set(), name
        if not name.endswith(("Model", "Embedder")):
            keywords = getattr(_keywords, name.removeprefix("Multilayer"))
            assert keywords.__annotations__.keys() == params


def test_every_layer_has_its_options_and_defaults(spark):
    modules = concrete_classes(spark, "nn", "firesteel.nn.Module")
    internal = {"Named", "OnEngine", "NamedInput", "Ensemble", "DistanceAttention", "ImageSteps"}
    internal |= {
        "Boltzmann",
        "FirstStepAttention",
        "LayerScale",
        "PooledSteps",
        "RandomCrop",
        "SqueezeExcite",
        "UnitLength",
    }
    assert modules.keys() - internal == set(nn.__all__) - {"Module", "JvmLayer", "JvmLoss"}
    decode = spark._jvm.firesteel.ml.PythonApi.decode
    for name in modules.keys() - internal - {"Sequential", "Concat", "Sum", "Graph"}:
        twin = getattr(nn, name)
        options = inspect.signature(twin).parameters
        fields = max((each.getParameters() for each in modules[name].getConstructors()), key=len)
        assert list(options) == [each.getName() for each in fields], name
        required = {key: 3 for key, option in options.items() if option.default is option.empty}
        layer = twin(**required)
        described = {"type": name, "options": {key: layer._options[key] for key in required}}
        assert _json.from_java(decode(json.dumps(described))) == layer


def test_a_graph_has_each_way_to_make_a_node(spark):
    graph = spark._jvm.org.apache.spark.util.Utils.classForName("firesteel.nn.Graph", False, False)
    makers = {
        method.getName()
        for method in graph.getMethods()
        if method.getReturnType().getName() == "firesteel.nn.Graph$Node"
    }
    assert makers == {name for name in vars(nn.Graph) if not name.startswith("_")}
    first, second = nn.Graph.inputNamed("a"), nn.Graph.inputNamed("a")
    bag = nn.EmbeddingBag(5, 2, mode="max", paddingIndex=0)
    network = nn.Graph(nn.Graph.product(first.into(bag), nn.Graph.input, second.into(bag)))
    assert network._json()["sources"] == [[], [1], [], [3], [2, 0, 4]]
    assert _json.from_java(network._to_java()) == network


def test_a_model_has_no_setter_that_the_jvms_lacks(spark):
    for name, kind in concrete_classes(spark, "ml", "org.apache.spark.ml.Model").items():
        setters = {key for key in dir(getattr(ml, name)) if re.match("set[A-Z]", key)}
        assert setters <= {method.getName() for method in kind.getMethods()}, name


def test_every_reference_network_is_the_jvms(spark):
    package = spark._jvm.org.apache.spark.util.Utils.classForName(
        "firesteel.models.package", False, False
    )
    names = {
        method.getName() for method in package.getDeclaredMethods() if "$" not in method.getName()
    }
    assert names == set(models.__all__)
    for name in names:
        theirs = spark._jvm.firesteel.ml.PythonApi.reference(name, 7, False, "exponential")
        assert getattr(models, name)(7)._to_java().equals(theirs)
    assert "Parameters: 431,650" in models.lenet(batchNorm=True).describe([1, 28, 28])


@pytest.mark.parametrize(
    "call",
    [
        lambda: nn.Conv2d(1, 20, 5),
        lambda: nn.Linear(784, 10),
        lambda: nn.BatchNorm(20),
        lambda: nn.Embedding(10, 4, 0),
        lambda: nn.Sequential([nn.ReLU()]),
        lambda: nn.Sequential(nn.ReLU),
    ],
)
def test_pytorchs_way_of_calling_fails_loudly(call):
    with pytest.raises(TypeError):
        call()


def test_a_layers_engine_reaches_the_jvm_and_comes_back(spark):
    network = nn.Sequential(nn.Linear(3).named("own").on("mkl"), nn.ReLU()).on("onednn")
    assert network._to_java().engine().name() == "mixed"
    assert _json.from_java(network._to_java()) == network
    assert ".on('mkl').named('own')" in repr(network)
    with pytest.raises(Exception, match="native, mkl, onednn"):
        nn.ReLU().on("cuda").describe([1])
