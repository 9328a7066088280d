"""Stores numpy arrays as a bundle's .npy files, and reads them back."""

import io
from typing import Any, Dict, Mapping, NamedTuple, Type, TypeVar

import numpy as np

ArrayTuple = TypeVar("ArrayTuple", bound=NamedTuple)


def view_array(files: Mapping[str, bytes], name: str) -> np.ndarray:
    """Returns a read-only view of the file's bytes, so that a large map is in memory only once."""
    data = files[name + ".npy"]
    header = io.BytesIO(data)
    np.lib.format.read_magic(header)
    shape, by_columns, dtype = np.lib.format.read_array_header_1_0(header)
    return np.ndarray(shape, dtype, data, header.tell(), order="F" if by_columns else "C")


def view_arrays(files: Mapping[str, bytes], folder: str, kind: Type[ArrayTuple]) -> ArrayTuple:
    """Fills each field of a named tuple with a view of the folder's file of that name."""
    return kind._make(view_array(files, f"{folder}/{field}") for field in kind._fields)


def array_files(arrays: Mapping[str, np.ndarray]) -> Dict[str, bytes]:
    files = {}
    for name, array in arrays.items():
        stream = io.BytesIO()
        np.save(stream, array, allow_pickle=False)
        files[name + ".npy"] = stream.getvalue()
    return files


def named_arrays(folder: str, arrays: Any) -> Dict[str, np.ndarray]:
    """Names each field of a named tuple "folder/field", where `Bundle.arrays` looks for it."""
    return {f"{folder}/{field}": array for field, array in arrays._asdict().items()}
