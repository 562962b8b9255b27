"""Time parallel-beam CT peers on one core, in float32.

Install: pip install astra-toolbox finufft scipy h5py
Usage:   ct.py PEER GEOMETRY [REPEATS]   one forward and one back projection
         ct.py solve FOLDER              passes to the TV optimum on the tooth scan

GEOMETRY is par2d or par3d; `par2d/50` times one of 50 subsets of its views. `solve` reads
ct/tooth.h5 under RESOLVENT_DATA, and leaves its sinogram, angles and optimum in FOLDER.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

Array = np.ndarray
Op = Callable[[Array], Array]


class Scan(NamedTuple):
    """Unit voxels and detector pixels."""

    n: int
    slices: int
    views: int
    bins: int

    @property
    def angles(self) -> Array:
        return np.linspace(0, np.pi, self.views, endpoint=False)


SCANS = {
    "par2d": Scan(634, 1, 800, 634),
    "par3d": Scan(256, 64, 360, 256),
}


def astra_projector(s: Scan, kernel: str) -> int:
    import astra

    rays = astra.create_proj_geom("parallel", 1, s.bins, s.angles)
    return astra.create_projector(kernel, rays, astra.create_vol_geom(s.n, s.n))


def astra_matrix(projector: int) -> Any:
    import astra

    handle = astra.projector.matrix(projector)
    matrix = astra.matrix.get(handle).astype(np.float32, copy=False)
    astra.matrix.delete(handle)
    return matrix


def with_astra(s: Scan, kernel: str) -> tuple[Op, Op]:
    import astra

    op = astra.OpTomo(astra_projector(s, kernel))
    return (
        lambda x: np.stack([op.FP(plane) for plane in x]),
        lambda y: np.stack([op.BP(plane) for plane in y]),
    )


def with_csr(s: Scan, kernel: str) -> tuple[Op, Op]:
    """ASTRA's weights in SciPy, applied to all slices at once (slice index fastest)."""
    a = astra_matrix(astra_projector(s, kernel))
    return lambda x: a @ x.reshape(-1, s.slices), lambda y: a.T @ y


def with_finufft(s: Scan, _: str) -> tuple[Op, Op]:
    """Fourier-slice projector (sinc pixels, tolerance 1e-3, detector padded 1.25x)."""
    import finufft
    from scipy import fft

    m = fft.next_fast_len(int(1.25 * s.bins), real=True)
    k = 2 * np.pi * fft.rfftfreq(m)
    points = [np.outer(f(s.angles), k).ravel().astype("f4") for f in (np.sin, np.cos)]
    options: dict[str, Any] = {"eps": 1e-3, "dtype": "complex64", "nthreads": 1, "upsampfac": 2.0}
    gather = finufft.Plan(2, (s.n, s.n), s.slices, isign=-1, **options)
    spread = finufft.Plan(1, (s.n, s.n), s.slices, isign=1, **options)
    gather.setpts(*points)
    spread.setpts(*points)
    shift = np.exp(-1j * k * (s.bins // 2)).astype("c8")
    weight = (np.where(np.isclose(k % np.pi, 0), 1, 2) / m * shift.conj()).astype("c8")

    def forward(x: Array) -> Array:
        spectrum = gather.execute(x.astype("c8")).reshape(s.slices, s.views, -1)
        return fft.irfft(spectrum * shift, m)[..., : s.bins]

    def back(y: Array) -> Array:
        return spread.execute((fft.rfft(y, m) * weight).reshape(s.slices, -1)).real

    return forward, back


PEERS = {
    "astra": with_astra,  # -linear, -line or -strip
    "csr": with_csr,  # -linear or -line
    "finufft": with_finufft,
}


def timed(op: Op, value: Array, repeats: int) -> tuple[float, float, Array]:
    runs = []
    for _ in range(repeats):
        cpu, wall = time.process_time(), time.perf_counter()
        result = op(value)
        runs.append((time.process_time() - cpu, time.perf_counter() - wall))
    return *min(runs), result


def project(peer: str, geometry: str, repeats: str = "2") -> None:
    """The best of REPEATS is kept, so with two or more the caches are warm."""
    base, _, subsets = geometry.partition("/")
    s, rng = SCANS[base], np.random.default_rng(0)
    s = s._replace(views=s.views // int(subsets or 1))
    name, _, kernel = peer.partition("-")
    start = time.process_time()
    forward, back = PEERS[name](s, kernel)
    x = rng.standard_normal((s.slices, s.n, s.n), "f4")
    forward_cpu, forward_wall, ax = timed(forward, x, int(repeats))
    y = rng.standard_normal(ax.shape, "f4")
    back_cpu, back_wall, aty = timed(back, y, int(repeats))
    ax, y, x, aty = (v.ravel().astype("f8") for v in (ax, y, x, aty))
    cpu = forward_cpu + back_cpu
    report(
        peer=peer,
        geometry=geometry,
        forward_cpu_s=forward_cpu,
        back_cpu_s=back_cpu,
        wall_s=forward_wall + back_wall,
        gups=2 * x.size * s.views / cpu / 1e9,
        setup_cpu_s=time.process_time() - start - int(repeats) * cpu,
        adjoint_gap=abs(ax @ y - x @ aty) / np.sqrt((ax @ ax) * (y @ y)),
        peak_mib=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    )


def report(**fields: Any) -> None:
    short = {k: float(f"{v:.3g}") for k, v in fields.items() if isinstance(v, float)}
    print(json.dumps(fields | short), flush=True)


def tooth() -> tuple[Array, Array]:
    """Row 0 of the tooth scan, cropped about its axis and binned 4x: 181 x 148."""
    import h5py

    with h5py.File(Path(os.environ["RESOLVENT_DATA"], "ct", "tooth.h5")) as file:
        scan = file["exchange"]
        dark, flat = (scan[k][:, 0].mean(0) for k in ("data_dark", "data_white"))
        lines = -np.log((scan["data"][:, 0] - dark) / (flat - dark))
        angles = np.radians(scan["theta"][:])
    return lines[:, :592].reshape(len(angles), 148, 4).mean(2).astype("f4"), angles


def gradient(x: Array) -> Array:
    g = np.zeros((2, *x.shape), x.dtype)
    g[0, :-1], g[1, :, :-1] = x[1:] - x[:-1], x[:, 1:] - x[:, :-1]
    return g


def divergence(p: Array) -> Array:
    d = p[0] + p[1]
    d[1:] -= p[0, :-1]
    d[:, 1:] -= p[1, :, :-1]
    return d


class Problem:
    """min 0.5 |Ax - b|^2 + alpha TV(x), x >= 0, in interleaved subsets of views."""

    def __init__(self, a: Any, b: Array, subsets: int, alpha: float) -> None:
        self.n, self.alpha = b.shape[1], alpha
        rows = np.arange(b.size).reshape(b.shape)
        self.a = [a[rows[i::subsets].ravel()] for i in range(subsets)]
        self.b = [b[i::subsets].ravel() for i in range(subsets)]
        self.lipschitz = max(self.norm2(block) for block in self.a)
        self.dual = np.zeros((2, self.n, self.n), "f4")

    @staticmethod
    def norm2(a: Any) -> float:
        v = np.ones(a.shape[1], "f4")
        for _ in range(8):
            v = a.T @ (a @ (v / np.linalg.norm(v)))
        return float(np.linalg.norm(v))

    def start(self) -> Array:
        self.dual[:] = 0
        return np.zeros(self.n**2, "f4")

    def grad(self, i: int, x: Array) -> Array:
        return self.a[i].T @ (self.a[i] @ x - self.b[i])

    def prox(self, v: Array, step: float) -> Array:
        """Five warm-started projected-gradient steps on the dual of TV + positivity."""
        v, weight, p = v.reshape(self.n, self.n), step * self.alpha, self.dual
        for _ in range(5):
            p += gradient(np.maximum(v + weight * divergence(p), 0)) / (8 * weight)
            p /= np.maximum(np.sqrt(p[0] ** 2 + p[1] ** 2), 1)
        return np.maximum(v + weight * divergence(p), 0).ravel()


def svrg(p: Problem, scale: float) -> Iterator[Array]:
    x, m, rng = p.start(), len(p.a), np.random.default_rng(0)
    step = scale / (m * p.lipschitz)
    while True:
        table = [p.grad(i, x) for i in range(m)]
        total = sum(table)
        yield x
        for _ in range(2):
            for i in rng.integers(m, size=m):
                x = p.prox(x - step * (m * (p.grad(i, x) - table[i]) + total), step)
            yield x


def spdhg(p: Problem, gamma: float) -> Iterator[Array]:
    x, m, rng = p.start(), len(p.a), np.random.default_rng(0)
    sigma, tau = (0.99 * c / p.lipschitz**0.5 for c in (gamma, 1 / (gamma * m)))
    y, z, ahead = [0 * b for b in p.b], x.copy(), x.copy()
    while True:
        for i in rng.integers(m, size=m):
            x = p.prox(x - tau * ahead, tau)
            new = (y[i] + sigma * (p.a[i] @ x - p.b[i])) / (1 + sigma)
            change, y[i] = p.a[i].T @ (new - y[i]), new
            z += change
            ahead = z + m * change
        yield x


def solve(folder: str, alpha: str = "0.1") -> None:
    """Epochs from zero to 1e-2 and 1e-3 relative distance to the optimum (cap 400)."""
    import astra

    b, angles = tooth()
    n = b.shape[1]
    rays = astra.create_proj_geom("parallel", 1, n, angles)
    a = astra_matrix(astra.create_projector("linear", rays, astra.create_vol_geom(n)))
    problems = {m: Problem(a, b, m, float(alpha)) for m in (20, 60)}
    *_, (_, best) = zip(range(250), spdhg(problems[20], 3.0), strict=False)
    results = {"sinogram": b, "angles": np.degrees(angles), "optimum": best.reshape(n, n)}
    for name, values in results.items():
        np.save(Path(folder, name), values)
    for solver, m, scale in [
        (svrg, 60, 1.0),
        (spdhg, 20, 3.0),
        (spdhg, 60, 1.0),
        (spdhg, 60, 3.0),
        (spdhg, 60, 10.0),
    ]:
        start, errors = time.process_time(), []
        for x in solver(problems[m], scale):
            errors.append(float(np.linalg.norm(x - best) / np.linalg.norm(best)))
            if not errors[-1] >= 1e-3 or len(errors) == 400:
                break
        first = [i + 1 for i, error in enumerate(errors) if error < 1e-2]
        report(
            solver=solver.__name__,
            subsets=m,
            step_scale=scale,
            epochs_to_1e2=min(first, default=None),
            epochs=len(errors),
            error=errors[-1],
            cpu_s=time.process_time() - start,
        )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    if sys.argv[1] == "solve":
        solve(*sys.argv[2:])
    else:
        project(*sys.argv[1:])
