"""Writes a file of scientific arrays, or reads one column or variable from it.

    arrays.py h5py|netcdf write FILE RECORDS
    arrays.py h5py|netcdf read FILE

A read prints a checksum and its milliseconds, which leave out the import of the library.
"""

import importlib
import sys
import time
import zlib
from typing import Any

COLUMNS = 16384  # of 8 bytes: wider than HDF5's sieve buffer, so that a column is strided
VARIABLES = 24
POINTS = 512


def write_h5py(h5py: Any, path: str, values: Any, records: int) -> None:
    with h5py.File(path, "w") as file:
        table = file.create_dataset("table", (records, COLUMNS), "f8")
        for record in range(records):
            table[record] = values(COLUMNS)


def read_h5py(h5py: Any, path: str) -> Any:
    with h5py.File(path, "r") as file:
        return file["table"][:, 7]


def write_netcdf(netcdf: Any, path: str, values: Any, records: int) -> None:
    """The classic format, which interleaves the records of all variables."""
    with netcdf.Dataset(path, "w", format="NETCDF3_64BIT_OFFSET") as file:
        file.createDimension("time", None)
        file.createDimension("point", POINTS)
        variables = [file.createVariable(f"v{n}", "f8", ("time", "point"))
                     for n in range(VARIABLES)]
        for variable in variables:
            variable[:records] = values((records, POINTS))


def read_netcdf(netcdf: Any, path: str) -> Any:
    with netcdf.Dataset(path) as file:
        return file["v7"][:]


def main(kind: str, action: str, path: str, records: str = "") -> None:
    module, write, read = {"h5py": ("h5py", write_h5py, read_h5py),
                           "netcdf": ("netCDF4", write_netcdf, read_netcdf)}[kind]
    library = importlib.import_module(module)
    if action == "write":
        values = importlib.import_module("numpy.random").default_rng(0).random
        write(library, path, values, int(records))
        return
    start = time.perf_counter()
    column = read(library, path)
    print(zlib.crc32(column.tobytes()), (time.perf_counter() - start) * 1000)


if __name__ == "__main__":
    main(*sys.argv[1:])
