"""Reference networks, each ending in ``classes`` logits.

They are built by the JVM, so a Spark session must exist.
"""

from pyspark.ml.param import TypeConverters
from pyspark.sql.utils import is_remote

from firesteel import _connect, _jar
from firesteel.nn import Module, _json
from firesteel.nn._layers import Moments

__all__ = ["alexnet", "googlenetV1", "googlenetV2", "lenet", "resnet18", "resnet50"]

_PHOTO = (3, 224, 224)


def lenet(classes: int = 10, batchNorm: bool = False, moments: Moments = "exponential") -> Module:
    """LeNet, for rows of shape ``[1, 28, 28]``."""
    return _reference("lenet", (1, 28, 28), classes, batchNorm, moments)


def alexnet(classes: int = 1000) -> Module:
    """AlexNet, for rows of shape ``[3, 227, 227]``."""
    return _reference("alexnet", (3, 227, 227), classes)


def googlenetV1(classes: int = 1000) -> Module:
    """GoogLeNet without its auxiliary heads, for rows of shape ``[3, 224, 224]``."""
    return _reference("googlenetV1", _PHOTO, classes)


def googlenetV2(classes: int = 1000) -> Module:
    """Inception with batch norm, for rows of shape ``[3, 224, 224]``."""
    return _reference("googlenetV2", _PHOTO, classes)


def resnet18(classes: int = 1000) -> Module:
    """ResNet-18, for RGB images of any size. Its weights have torchvision's names."""
    return _reference("resnet18", _PHOTO, classes)


def resnet50(classes: int = 1000) -> Module:
    """ResNet-50, for RGB images of any size. Its weights have torchvision's names."""
    return _reference("resnet50", _PHOTO, classes)


def _reference(
    name: str,
    shape: tuple[int, ...],
    classes: int,
    batchNorm: bool = False,
    moments: Moments = "exponential",
) -> Module:
    """Asks the JVM for a network. `shape` only decides the table that a notebook shows for it."""
    arguments = name, TypeConverters.toInt(classes), TypeConverters.toBoolean(batchNorm), moments
    if is_remote():
        return _json.from_json(_connect.call("reference", *arguments))._shown_for(shape)
    return _json.from_java(_jar.jvm().ml.PythonApi.reference(*arguments))._shown_for(shape)
