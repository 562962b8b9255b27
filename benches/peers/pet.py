"""One-thread PET and SPECT times of STIR and parallelproj, and the fixtures that STIR makes.

Install: micromamba create -p ENV -c conda-forge "stir=6.3.1=cpu*"   (brings libparallelproj)
Usage:   ENV/bin/python pet.py tof | osem | spect | fixtures FOLDER

The timed scanner has 16 rings of 448 crystals, radius 320 mm, ring pitch 5.56 mm, span 1:
256 sinograms of 224 views by 181 bins. The image is 128 x 128 x 31 at 3 x 3 x 2.78 mm.
"""

import ctypes
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np

RINGS, CRYSTALS, BINS, RADIUS, PITCH, SUBSETS = 16, 448, 181, 320.0, 5.56, 14
TOF_BINS, TOF_BIN_MM, TOF_SIGMA_MM = 27, 13.3, 24.8  # 390 ps FWHM
FLOATS = [
    "imagedata byte order := LITTLEENDIAN",
    "number format := float",
    "number of bytes per pixel := 4",
]


def measure(case: str, work: Callable[[], object]) -> None:
    start = time.perf_counter()
    work()
    print(f"\n{json.dumps({'case': case, 'seconds': time.perf_counter() - start})}")


def endpoints(views: np.ndarray) -> list[np.ndarray]:
    """Both ends as (z, y, x) of each line of response, the radial bin running fastest."""
    rings = (np.arange(RINGS) - (RINGS - 1) / 2) * PITCH
    view, z1, z2, radial = np.meshgrid(
        views, rings, rings, np.arange(BINS) - BINS // 2, indexing="ij"
    )
    opposite = view - (radial + 1) // 2 + CRYSTALS // 2
    ends = []
    for z, crystal in ((z1, view + radial // 2), (z2, opposite)):
        angle = 2 * np.pi * crystal / CRYSTALS
        point = np.stack([z, RADIUS * np.sin(angle), RADIUS * np.cos(angle)], axis=-1)
        ends.append(point.reshape(-1, 3).astype(np.float32))
    return ends


def tof() -> None:
    """parallelproj's time-of-flight sinogram of four views, forward and back."""
    library = ctypes.CDLL(str(Path(sys.prefix) / "lib" / "libparallelproj_c.so"))
    shape = np.array([31, 128, 128], np.int32)
    voxel = np.array([PITCH / 2, 3, 3], np.float32)
    origin = (voxel * (1 - shape) / 2).astype(np.float32)
    start, end = endpoints(np.arange(3, CRYSTALS // 2, 56))
    image = np.ones(shape, np.float32)
    values = np.ones(len(start) * TOF_BINS, np.float32)
    real, flag = ctypes.c_float, ctypes.c_ubyte(0)
    given: list[Any] = [start, end, image, origin, voxel, values]
    given += [ctypes.c_longlong(len(start)), shape, real(TOF_BIN_MM)]
    given += [np.array([TOF_SIGMA_MM], np.float32), np.zeros(1, np.float32), real(3)]
    given += [ctypes.c_short(TOF_BINS), flag, flag]
    arguments = [a.ctypes if isinstance(a, np.ndarray) else a for a in given]

    def both() -> None:
        library.joseph3d_fwd_tof_sino(*arguments)
        library.joseph3d_back_tof_sino(*arguments)

    measure("tof", both)


def block(title: str, *lines: str, end: str = "") -> str:
    return "\n".join([f"{title} :=", *lines, f"{end or 'End ' + title} :=", ""])


def write_header(name: str, *lines: str) -> None:
    Path(name).write_text(block("!INTERFILE", *lines, end="!END OF INTERFILE"))


def ray_tracing(rays: int) -> str:
    option = f"number of rays in tangential direction to trace for each bin := {rays}"
    return "Matrix type := Ray Tracing\n" + block("Ray Tracing Matrix Parameters", option)


def spect_matrix(sigmas: int, slope: float) -> str:
    return "Matrix type := SPECT UB\n" + block(
        "Projection Matrix By Bin SPECT UB Parameters",
        "psf type := 3D",
        f"maximum number of sigmas := {sigmas}",
        f"collimator slope := {slope}",
        "collimator sigma 0(cm) := 0.1466",
        "attenuation type := Simple",
        "attenuation map := mu.hv",
        "mask type := Cylinder",
        "keep all views in cache := 1",
    )


def time_osem(case: str, matrix: str, subsets: int) -> None:
    """One pass, after the set-up of the sensitivity and the cached matrix."""
    import stir

    stir.Verbosity.set(0)
    model = "PoissonLogLikelihoodWithLinearModelForMeanAndProjData"
    pair = "projector pair type := Matrix\n" + block(
        "Projector Pair Using Matrix Parameters", matrix
    )
    parameters = block(
        "OSMAPOSLParameters",
        f"objective function type := {model}",
        block(f"{model} Parameters", "input file := ones.hs", pair),
        f"number of subsets := {subsets}",
        f"number of subiterations := {subsets}",
        f"save estimates at subiteration intervals := {subsets}",
        "output filename prefix := osem",
        end="End",
    )
    Path("osem.par").write_text(parameters)
    solver = stir.OSMAPOSLReconstruction3DFloat("osem.par")
    image = stir.FloatVoxelsOnCartesianGrid.read_from_file("start.hv")
    solver.set_up(image)
    measure(case, partial(solver.reconstruct, image))


def write_scanner(
    segments: list[tuple[int, int, int]],
    views: int,
    bins: int,
    crystals: int,
    *lines: str,
) -> None:
    """Sinograms of ones. A segment is its least and greatest ring difference, and its planes."""
    least, greatest, planes = ("{" + str(list(c))[1:-1] + "}" for c in zip(*segments, strict=True))
    axes = {
        "tangential coordinate": bins,
        "axial coordinate": planes,
        "view": views,
        "segment": len(segments),
    }
    write_header(
        "ones.hs",
        "imaging modality := PT",
        "name of data file := ones.s",
        "type of data := PET",
        "PET data type := Emission",
        *FLOATS,
        "number of dimensions := 4",
        *(
            f"matrix axis label [{i}] := {axis}\nmatrix size [{i}] := {size}"
            for i, (axis, size) in enumerate(axes.items(), 1)
        ),
        f"minimum ring difference per segment := {least}",
        f"maximum ring difference per segment := {greatest}",
        f"Number of detectors per ring := {crystals}",
        f"Maximum number of non-arc-corrected bins := {bins}",
        f"Default number of arc-corrected bins := {bins}",
        *lines,
    )
    np.ones(sum(s[2] for s in segments) * views * bins, "<f4").tofile("ones.s")


def write_camera(views: int, rows: int, bins: int, *lines: str) -> None:
    """Projections of ones, in pixels of 6 mm."""
    write_header(
        "ones.hs",
        "imaging modality := nucmed",
        "version of keys := 3.3",
        "name of data file := ones.s",
        "type of data := Tomographic",
        *FLOATS,
        f"matrix size [1] := {bins}\nscaling factor (mm/pixel) [1] := 6",
        f"matrix size [2] := {rows}\nscaling factor (mm/pixel) [2] := 6",
        f"number of projections := {views}",
        "process status := acquired",
        *lines,
    )
    np.ones(views * rows * bins, "<f4").tofile("ones.s")


def write_image(name: str, values: np.ndarray, voxel: tuple[float, ...], pet: bool) -> None:
    write_header(
        f"{name}.hv",
        f"imaging modality := {'PT' if pet else 'nucmed'}",
        f"name of data file := {name}.v",
        "type of data := " + ("PET\nPET data type := Image" if pet else "Tomographic"),
        "process status := Reconstructed",
        *FLOATS,
        "number of dimensions := 3",
        *(
            f"matrix size [{i}] := {size}\nscaling factor (mm/pixel) [{i}] := {mm}"
            for i, (size, mm) in enumerate(zip(values.shape[::-1], voxel[::-1], strict=True), 1)
        ),
    )
    values.astype("<f4").tofile(f"{name}.v")


def osem() -> None:
    write_scanner(
        [(d, d, RINGS - abs(d)) for d in range(1 - RINGS, RINGS)],
        CRYSTALS // 2,
        BINS,
        CRYSTALS,
        "applied corrections := {None}",
        f"Number of rings := {RINGS}",
        f"Inner ring diameter (cm) := {RADIUS / 5}",
        "Average depth of interaction (cm) := 0",
        f"Distance between rings (cm) := {PITCH / 10}",
        "Default bin size (cm) := 0.3",
        "View offset (degrees) := 0",
    )
    write_image("start", np.ones((31, 128, 128)), (PITCH / 2, 3, 3), pet=True)
    time_osem("osem", ray_tracing(1), SUBSETS)


def spect() -> None:
    """With attenuation and collimator blur; the cached matrix limits the size."""
    orbit = "extent of rotation := 360\ndirection of rotation := CW\nstart angle := 180"
    write_camera(60, 32, 64, orbit, "orbit := circular", "radius := 220")
    write_image("mu", np.full((32, 64, 64), 0.1), (6, 6, 6), pet=False)
    write_image("start", np.ones((32, 64, 64)), (6, 6, 6), pet=False)
    time_osem("spect", spect_matrix(2, 0.0163), 6)


def project(name: str, image: str, matrix: str) -> None:
    inner = block("Forward Projector Using Matrix Parameters", matrix)
    Path("forward.par").write_text(
        block("Forward Projector parameters", "type := Matrix", inner, end="End")
    )
    program = Path(sys.prefix) / "bin" / "forward_project"
    command = [str(program), f"{name}.hs", f"{image}.hv", "ones.hs", "forward.par"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def fixtures(output: Path) -> None:
    """Three blobs on a grid of even size, seen in geometries that are easy to get wrong."""
    z, y, x = np.ogrid[:9, :28, :28]
    blobs = np.zeros((9, 28, 28))
    for height, at_z, at_y, at_x in ((3, 3, 9, 17), (2, 5, 18, 15), (1, 4, 13, 8)):
        squared = (z - at_z) ** 2 / 3 + ((y - at_y) ** 2 + (x - at_x) ** 2) / 7
        blobs += height * np.exp(-squared)
    write_image("blobs", blobs, (6, 6, 6), pet=True)
    # Span 3, with single ring differences outermost; views mashed by 4; arc-corrected.
    write_scanner(
        [(-4, -4, 1), (-3, -2, 5), (-1, 1, 9), (2, 3, 5), (4, 4, 1)],
        12,
        30,
        96,
        "applied corrections := {arc correction}",
        "Number of rings := 5",
        "Inner ring diameter (cm) := 30",
        "Average depth of interaction (cm) := 0.8",
        "Distance between rings (cm) := 1.2",
        "Default bin size (cm) := 0.55",
        "View offset (degrees) := 7",
    )
    project("pet", "blobs", ray_tracing(10))
    radii = ",".join(f"{150 + 60 * np.cos(view):.0f}" for view in range(10))
    orbit = "extent of rotation := 200\ndirection of rotation := CCW\nstart angle := 30"
    write_camera(10, 9, 28, orbit, "orbit := non-circular", f"radii := {{{radii}}}")
    write_image("source", blobs, (6, 6, 6), pet=False)
    body = np.hypot(x - 13.5, y - 13.5) < 12.5
    write_image("mu", body * (0.1 + 0.1 * (x > 15) + 0 * z), (6, 6, 6), pet=False)
    project("spect", "source", spect_matrix(4, 0.03))
    for name in ("blobs.hv", "mu.hv", "pet.hs", "spect.hs"):
        shutil.copy(name, output)
        shutil.copy(name.replace(".h", "."), output)


if __name__ == "__main__":
    os.environ.setdefault("STIR_CONFIG_DIR", f"{sys.prefix}/share/STIR-6.3/config")
    tasks: dict[str, Callable[[], None]] = {"tof": tof, "osem": osem, "spect": spect}
    tasks["fixtures"] = partial(fixtures, Path(sys.argv[-1]).resolve())
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        tasks[sys.argv[1]]()
