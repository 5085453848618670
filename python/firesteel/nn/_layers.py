"""The layers. Each has the name and options of a Scala class, which checks their values.

A *step* is one position of a sequence, such as a token.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, Union, get_args

from pyspark.ml.param import TypeConverters

from firesteel.nn._module import Json, Module, plain_options

Size2d = Union[int, Sequence[int]]
Moments = Literal["exponential", "batches"]
BagMode = Literal["sum", "mean", "max"]


def _pair(size: Size2d | None) -> list[int] | None:
    if size is None:
        return None
    return TypeConverters.toListInt(size if isinstance(size, Iterable) else (size, size))


def _index(index: int | None) -> int | None:
    return None if index is None else TypeConverters.toInt(index)


def _choice(option: str, value: str, choices: Any) -> str:
    """Returns `value`, after checking that the ``Literal`` type `choices` allows it."""
    if value not in get_args(choices):
        raise ValueError(f"{option} must be one of {get_args(choices)}, but got {value!r}.")
    return value


class Layer(Module):
    """The base of the layers. It holds a layer's options, which are all of its JSON."""

    def __init__(self) -> None:
        self._options: Json = {}

    def _set_options(self, **options: Any) -> None:
        self._options = plain_options(options)

    def _content(self) -> Json:
        return {"type": type(self).__name__, "options": self._options}

    def _source(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options.items())
        return f"{type(self).__name__}({options})"


class Linear(Layer):
    """``y = x Wᵀ + b`` on flat rows, or on each step of a sequence."""

    def __init__(self, outputs: int, *, bias: bool = True) -> None:
        self._set_options(outputs=TypeConverters.toInt(outputs), bias=bias)


class Embedding(Layer):
    """Looks each id up in a table of ``count`` rows. The row of ``paddingIndex`` is not trained.

    Ids of shape ``[1]`` give ``[width]``; any other shape gets ``width`` as one more size. Before
    a layer that needs a sequence, it takes any number of ids, and gives a step for each.
    """

    def __init__(self, count: int, width: int, *, paddingIndex: int | None = None) -> None:
        self._set_options(
            count=TypeConverters.toInt(count),
            width=TypeConverters.toInt(width),
            paddingIndex=_index(paddingIndex),
        )


class EmbeddingBag(Layer):
    """The ``sum``, ``mean`` or ``max`` of the table's rows for any number of ids, as ``[width]``.

    It leaves ``paddingIndex`` out, and a bag with no other id gives zeros.
    """

    def __init__(
        self, count: int, width: int, *, mode: BagMode = "mean", paddingIndex: int | None = None
    ) -> None:
        self._set_options(
            count=TypeConverters.toInt(count),
            width=TypeConverters.toInt(width),
            mode=_choice("mode", mode, BagMode),
            paddingIndex=_index(paddingIndex),
        )


class PositionEmbedding(Layer):
    """Adds to each step of a sequence a learned vector for its position, of which it has ``count``.

    With a ``paddingIndex``, as in RoBERTa, positions are counted from the next number on, and a
    step that has this id uses the vector at this index.
    """

    def __init__(self, count: int, *, paddingIndex: int = -1) -> None:
        self._set_options(
            count=TypeConverters.toInt(count), paddingIndex=TypeConverters.toInt(paddingIndex)
        )


class MultiheadAttention(Layer):
    """Each step of a sequence attends to all steps of its own row."""

    def __init__(self, heads: int, *, dropout: float = 0.0, bias: bool = True) -> None:
        self._set_options(heads=TypeConverters.toInt(heads), dropout=dropout, bias=bias)


class Conv1d(Layer):
    """Cross-correlation along a sequence, which keeps its length.

    `padding` is ``same``, which centres the kernel on each step, or ``causal``, which ends it
    there.
    """

    def __init__(
        self,
        channels: int,
        kernel: int,
        *,
        dilation: int = 1,
        padding: str = "same",
        bias: bool = True,
    ) -> None:
        self._set_options(
            channels=TypeConverters.toInt(channels),
            kernel=TypeConverters.toInt(kernel),
            dilation=TypeConverters.toInt(dilation),
            padding=padding,
            bias=bias,
        )


class _Recurrent(Layer):
    def __init__(
        self,
        hiddenSize: int,
        *,
        numLayers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
        bias: bool = True,
    ) -> None:
        self._set_options(
            hiddenSize=TypeConverters.toInt(hiddenSize),
            numLayers=TypeConverters.toInt(numLayers),
            bidirectional=bidirectional,
            dropout=dropout,
            bias=bias,
        )


class LSTM(_Recurrent):
    """PyTorch's ``LSTM``, from a state of zeros. It gives the last layer's output at every step."""


class GRU(_Recurrent):
    """PyTorch's ``GRU``, from a state of zeros. It gives the last layer's output at every step."""


class MeanOverSteps(Layer):
    """The mean of a sequence's steps."""


class LastStep(Layer):
    """A sequence's last step."""


class LayerNorm(Layer):
    """Gives a flat row, or each step, a mean of 0 and a variance of 1, then a weight and a bias."""

    def __init__(self, *, eps: float = 1e-5) -> None:
        self._set_options(eps=eps)


class Conv2d(Layer):
    """Cross-correlation to ``channels`` output channels. A size is a number or a pair."""

    def __init__(
        self,
        channels: int,
        kernel: Size2d,
        *,
        stride: Size2d = 1,
        padding: Size2d = 0,
        dilation: Size2d = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self._set_options(
            channels=TypeConverters.toInt(channels),
            kernel=_pair(kernel),
            stride=_pair(stride),
            padding=_pair(padding),
            dilation=_pair(dilation),
            groups=TypeConverters.toInt(groups),
            bias=bias,
        )


class MaxPool2d(Layer):
    """Each window's largest value. The stride defaults to the kernel's size."""

    def __init__(
        self,
        kernel: Size2d,
        *,
        stride: Size2d | None = None,
        padding: Size2d = 0,
        ceilMode: bool = False,
    ) -> None:
        self._set_options(
            kernel=_pair(kernel), stride=_pair(stride), padding=_pair(padding), ceilMode=ceilMode
        )


class AvgPool2d(Layer):
    """Each window's mean. The stride defaults to the kernel's size."""

    def __init__(
        self,
        kernel: Size2d,
        *,
        stride: Size2d | None = None,
        padding: Size2d = 0,
        ceilMode: bool = False,
        countIncludePad: bool = True,
    ) -> None:
        self._set_options(
            kernel=_pair(kernel),
            stride=_pair(stride),
            padding=_pair(padding),
            ceilMode=ceilMode,
            countIncludePad=countIncludePad,
        )


class GlobalAvgPool2d(Layer):
    """Each channel's mean, as an image of one pixel."""


class BatchNorm(Layer):
    """Normalises each channel of an image, or each feature of a flat row.

    `moments` says which mean and variance inference uses: an ``exponential`` average, as in
    PyTorch, or the exact ones of all the ``batches`` of the latest epoch.
    """

    def __init__(
        self, *, eps: float = 1e-5, momentum: float = 0.1, moments: Moments = "exponential"
    ) -> None:
        self._set_options(eps=eps, momentum=momentum, moments=_choice("moments", moments, Moments))


class LocalResponseNorm(Layer):
    """``y = x / (k + alpha / size * Σ x²) ** beta``, over ``size`` neighbouring channels."""

    def __init__(
        self, size: int, *, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
    ) -> None:
        self._set_options(size=TypeConverters.toInt(size), alpha=alpha, beta=beta, k=k)


class Dropout(Layer):
    """In training, zeroes each element with probability ``p``, and scales the rest up."""

    def __init__(self, p: float = 0.5) -> None:
        self._set_options(p=p)


class ReLU(Layer):
    """``y = max(x, 0)``."""


class LeakyReLU(Layer):
    """``y = x`` above zero, and ``negativeSlope * x`` below."""

    def __init__(self, *, negativeSlope: float = 0.01) -> None:
        self._set_options(negativeSlope=negativeSlope)


class Sigmoid(Layer):
    """``y = 1 / (1 + exp(-x))``."""


class Tanh(Layer):
    """``y = tanh(x)``."""


class GELU(Layer):
    """``y = x Φ(x)``, where Φ is the standard normal distribution function."""


class SiLU(Layer):
    """``y = x / (1 + exp(-x))``."""


class Mish(Layer):
    """``y = x tanh(ln(1 + exp(x)))``."""


class SELU(Layer):
    """``y = 1.0507 x`` above zero, and ``1.7581 (exp(x) - 1)`` below."""


class Hardsigmoid(Layer):
    """``y = x / 6 + 1 / 2``, clamped between 0 and 1."""


class Hardswish(Layer):
    """``y = x`` times its `Hardsigmoid`."""


class Softmax(Layer):
    """Softmax over a flat row, or over each pixel's channels."""


class Flatten(Layer):
    """Makes each row flat, in row-major order."""


class Identity(Layer):
    """``y = x``: the empty branch of a `Sum` or a `Concat`."""


class JvmLayer(Layer):
    """A layer written in Scala, by its class's name and its constructor's arguments."""

    def __init__(self, className: str, /, **options: Any) -> None:
        self._class = className
        self._set_options(**options)

    def _content(self) -> Json:
        return {"class": self._class, "options": self._options}

    def _source(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self._options.items())
        return f"JvmLayer({self._class!r}{options})"
