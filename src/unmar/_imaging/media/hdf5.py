"""Frames in an HDF5 file, which a version 7.3 MAT file also is."""

import warnings
from collections.abc import Iterator
from pathlib import Path

from unmar._errors import DataWarning, InputError
from unmar._extras import optional
from unmar._imaging.media.pixels import Damaged, Frame, arranged, frame_axis
from unmar._inputs.conventions import unpacked
from unmar._labels import listing


def read_hdf5(path: Path) -> Iterator[Frame]:
    """The dataset "frames", or else the largest. Time is first unless the axes have labels."""
    h5py = optional("h5py", "An HDF5 file", "stacks")
    try:
        with h5py.File(path, "r") as file:
            found: dict[str, int] = {}

            def note(name: str, item: object) -> None:
                if isinstance(item, h5py.Dataset) and item.ndim > 2 and item.dtype.kind in "biuf":
                    found[name] = item.size

            file.visititems(note)
            if not found:
                raise InputError(f"{path.name} has no numeric dataset of three or more axes.")
            name = "frames" if "frames" in found else max(found, key=found.__getitem__)
            if len(found) > 1 and name != "frames":
                message = (
                    f'Of {listing(list(found))} in {path.name}, "{name}" is used: '
                    'to choose another, name it "frames".'
                )
                warnings.warn(message, DataWarning, stacklevel=2)
            data = file[name]
            labels = "".join(dimension.label[:1].upper() for dimension in data.dims)
            if len(labels) != data.ndim or not {"Y", "X"} <= set(labels):
                labels = "Q" * (data.ndim - 2) + "YX"
            if "MATLAB_class" in data.attrs:  # which stores its axes in reverse
                labels = "Q" + "C" * (data.ndim - 3) + "XY"
            axis, axes = frame_axis(labels, data.shape, f'"{name}" in {path.name}')
            # NetCDF keeps its default fill as that of the dataset. Saturated integers may equal it.
            unwritten = "_NCProperties" in file.attrs and data.dtype.kind == "f"
            values = unpacked(data, data.fillvalue) if unwritten else unpacked(data)
            for number in range(1 if axis is None else data.shape[axis]):
                place = () if axis is None else (*[slice(None)] * axis, number)
                yield Frame(arranged(values[place], axes))
    except OSError as error:
        raise Damaged(error) from None
