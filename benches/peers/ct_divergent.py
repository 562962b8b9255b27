"""Time one forward and one back projection by a peer, in float32 on one core.

Install: pip install astra-toolbox itk-rtk scipy
Usage:   python ct_divergent.py fan|cone

The geometries are those of benches/ct_divergent.rs. Prints the CPU seconds as JSON.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = "1"

Operator = Callable[[np.ndarray], np.ndarray]
Pair = tuple[Operator, Operator, tuple[int, ...]]


def fan() -> Pair:
    """ASTRA's `line` weights in a SciPy CSR matrix; building it is not timed."""
    import astra

    angles = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    rays = astra.create_proj_geom("fanflat", 2, 768, angles, 1024.0, 1024.0)
    grid = astra.create_vol_geom(512, 512)
    handle = astra.projector.matrix(astra.create_projector("line_fanflat", rays, grid))
    matrix = astra.matrix.get(handle).astype(np.float32, copy=False)
    astra.matrix.delete(handle)
    return lambda x: matrix @ x, lambda y: matrix.T @ y, (512 * 512,)


def cone() -> Pair:
    """RTK's Joseph projector and its matched transpose."""
    import itk
    from itk import RTK

    kind = itk.Image[itk.F, 3]
    geometry = RTK.ThreeDCircularProjectionGeometry.New()
    for angle in np.linspace(0, 360, 180, endpoint=False):
        geometry.AddProjection(384.0, 768.0, float(angle))

    def image(values: np.ndarray, pitch: float) -> Any:
        out = itk.image_from_array(values)
        out.SetSpacing([pitch] * 3)
        out.SetOrigin([-pitch * (size - 1) / 2 for size in values.shape[::-1]])
        return out

    def run(template: Any, target: Any, source: Any) -> np.ndarray:
        stage = template[kind, kind].New()
        stage.SetInput(0, target)
        stage.SetInput(1, source)
        stage.SetGeometry(geometry)
        stage.Update()
        return itk.array_from_image(stage.GetOutput())

    ahead = RTK.JosephForwardProjectionImageFilter
    behind = RTK.JosephBackProjectionImageFilter
    frames, grid = (180, 192, 192), (128, 128, 128)
    return (
        lambda x: run(ahead, image(np.zeros(frames, "f4"), 2.0), image(x, 1.0)),
        lambda y: run(behind, image(np.zeros(grid, "f4"), 1.0), image(y, 2.0)),
        grid,
    )


def main(case: str) -> None:
    forward, back, shape = {"fan": fan, "cone": cone}[case]()
    x = np.random.default_rng(0).standard_normal(shape, "f4")
    seconds = []
    for _ in range(2):
        start = time.process_time()
        back(forward(x))
        seconds.append(time.process_time() - start)
    print(json.dumps({"seconds": min(seconds)}))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(sys.argv[1])
