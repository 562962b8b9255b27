"""Time scikit-image's TV denoising on one core, to a given distance from the optimum.

Install: pip install scikit-image
Usage:   denoise.py NOISY.npy WEIGHT ITERATIONS OPTIMUM.npy

Both programs minimise |x - noisy|^2 / 2 + WEIGHT TV(x). This prints the seconds for ITERATIONS,
and the relative distance from OPTIMUM that they leave.
"""

import json
import sys
import time

import numpy as np
from skimage.restoration import denoise_tv_chambolle


def main(noisy: str, weight: str, iterations: str, optimum: str) -> None:
    image, best = np.load(noisy).astype("f4"), np.load(optimum)
    start = time.perf_counter()
    result = denoise_tv_chambolle(image, float(weight), eps=0, max_num_iter=int(iterations))
    seconds = time.perf_counter() - start
    distance = float(np.linalg.norm(result - best) / np.linalg.norm(best))
    print(json.dumps({"seconds": seconds, "distance": distance}))


if __name__ == "__main__":
    main(*sys.argv[1:])
