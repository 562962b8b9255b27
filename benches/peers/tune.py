"""Count the work that Optuna and DFO-LS need to learn regularisation parameters.

Install: pip install numpy h5py optuna DFO-LS
Usage:   tune.py optuna RESOLVENT CONFIG TARGET
         tune.py dfols BOXES.npy ITERATIONS

optuna: ten seeded studies of CONFIG's two weights, with the default sampler and pruner. Each ends
at the first finished trial whose SSIM reaches TARGET, or misses after 100 trials. Resolvent does the
solves, so the problem is the very same; a trial is charged for the iterations before it is pruned.

dfols: the 1D denoising problems of Ehrhardt and Roberts (J. Math. Imaging Vis., 2021), with a fixed
number of warm-started inner iterations, counted per signal. Ten signals learn the weight alone,
and twenty learn all three numbers.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

MOST_TRIALS, SEEDS = 100, 10
KEYS = ("regulariser.0.weight", "regulariser.1.weight")


def study_once(seed: int, solve: Callable[[list[str]], np.ndarray], target: float) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=seed)
    study, work, reached = optuna.create_study(direction="maximize", sampler=sampler), 0, False
    while not reached and len(study.trials) < MOST_TRIALS:
        trial = study.ask()
        curve = solve([f"{key}={trial.suggest_float(key, 1e-12, 0.1, log=True)}" for key in KEYS])
        for step, ssim in enumerate(curve, 1):
            work += 1
            trial.report(ssim, step)
            if step < len(curve) and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curve[-1])
            reached = bool(curve[-1] >= target)
    print(json.dumps({"reached": reached, "iterations": work}), flush=True)


def search(resolvent: str, config: str, target: str) -> None:
    import h5py

    result = Path(config).with_name("optuna.h5")

    def solve(weights: list[str]) -> np.ndarray:
        output = [f"output.file={result}", "output.history_every=1", 'output.metrics=["ssim"]']
        command = [resolvent, "run", config, "--restart", *output, *weights]
        subprocess.run(command, check=True, capture_output=True)
        with h5py.File(result) as file:
            return np.array(file["history/ssim"][1:])

    for seed in range(SEEDS):
        study_once(seed, solve, float(target))


def denoise(y: np.ndarray, x: np.ndarray, theta: list[float], steps: int) -> np.ndarray:
    """Minimise |x - y|^2/2 + alpha sum sqrt(dx^2 + nu^2) + xi |x|^2/2 in each row.

    Differences take a zero to the left of the first sample.
    """
    alpha, xi, nu = theta
    lipschitz = 1 + xi + 4 * alpha / nu
    root = np.sqrt((1 + xi) / lipschitz)
    previous = x
    for _ in range(steps):
        z = x + (1 - root) / (1 + root) * (x - previous)
        flux = np.diff(z, axis=1, prepend=0)
        flux *= alpha / np.sqrt(flux * flux + nu * nu)
        gradient = (1 + xi) * z - y - np.diff(flux, axis=1, append=0)
        previous, x = x, z - gradient / lipschitz
    return x


def learn(boxes: str, iterations: str) -> None:
    import dfols

    truth, noisy = np.load(boxes)
    unknowns, budget = (1, 20) if len(truth) == 10 else (3, 100)
    x, work = np.zeros_like(noisy), 0

    def residuals(logs: np.ndarray, steps: int = int(iterations)) -> np.ndarray:
        nonlocal x, work
        alpha, xi, nu = theta = [*10**logs, 1e-3, 1e-3][:3]
        x, work = denoise(noisy, x, theta, steps), work + steps * len(truth)
        penalty = 1e-3 * (1 + 4 * alpha / nu / (1 + xi)) if unknowns == 3 else 0
        return np.append(x - truth, penalty)

    result = dfols.solve(
        residuals,
        np.array([0.0, -1, -1])[:unknowns],
        bounds=(np.full(unknowns, -7.0), np.array([7.0, 0, 0])[:unknowns]),
        maxfun=budget,
        rhoend=1e-6,
        scaling_within_bounds=True,
        user_params={"slow.max_slow_iters": budget},
    )
    spent, exact = work, residuals(result.x, 5000)
    print(json.dumps({"loss": exact @ exact, "iterations": spent}))


if __name__ == "__main__":
    if sys.argv[1] == "optuna":
        search(*sys.argv[2:])
    else:
        learn(*sys.argv[2:])
