"""Stores a graph's constants in the ONNX file, or in a data file beside it if they are too big."""

from pathlib import Path
from typing import Any, BinaryIO

from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

# A protobuf message is limited to 2 GiB, and the nodes need some of that.
MAX_INLINE_BYTES = 2**31 - 2**26
# A runtime can memory-map a tensor that starts on a page boundary. Tensors smaller than a page,
# such as shapes, stay in the ONNX file.
_PAGE_BYTES = 4096


def initializers(constants: dict[str, NDArray[Any]], model: Path) -> list[TensorProto]:
    """The constants as ONNX tensors. If they are too big, it writes ``<model>.data`` for them."""
    if sum(values.nbytes for values in constants.values()) <= MAX_INLINE_BYTES:
        return [numpy_helper.from_array(values, name) for name, values in constants.items()]
    # onnx.save_model would first copy each tensor into a protobuf, which one embedding table can
    # already overflow.
    location = f"{model.name}.data"
    with model.with_name(location).open("wb") as file:
        return [
            numpy_helper.from_array(values, name)
            if values.nbytes < _PAGE_BYTES
            else _appended(file, location, name, values)
            for name, values in constants.items()
        ]


def _appended(file: BinaryIO, location: str, name: str, values: NDArray[Any]) -> TensorProto:
    """Writes the values at the data file's next page boundary, and returns a reference to them."""
    file.write(bytes(-file.tell() % _PAGE_BYTES))
    tensor = TensorProto(
        name=name,
        dims=values.shape,
        data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
        data_location=TensorProto.EXTERNAL,
    )
    for key, value in {
        "location": location,
        "offset": file.tell(),
        "length": values.nbytes,
    }.items():
        tensor.external_data.add(key=key, value=str(value))
    values.tofile(file)
    return tensor
