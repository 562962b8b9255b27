"""Time one-thread peers on ridge, logistic regression and CRF training.

Install: pip install numpy scipy scikit-learn liblinear-official python-crfsuite
Run: RESOLVENT_DATA=FOLDER python fit.py [ridge] [binary] [multinomial] [crf]

Logistic objective: mean loss + lam/2 |w|^2, no intercept, start at zero. The gap is
(f - f*) / f*. Each solver is rerun with more effort until it meets each target gap;
the run that first meets it is reported. File reading is not timed.
"""

import gzip
import json
import math
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pycrfsuite
from liblinear import liblinearutil
from scipy.special import logsumexp
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

DATA = Path(os.environ["RESOLVENT_DATA"]) / "fit"
TARGETS = (1e-3, 1e-6)
RUN_CAP_CPU_S = 6.0
ITERATIONS = sorted({math.ceil(1.3**k) for k in range(32)})
WORD_GRAMS = [(-2,), (-1,), (0,), (1,), (2,), (-1, 0), (0, 1)]
TAG_GRAMS = [tuple(range(s, s + n)) for n in (1, 2, 3) for s in range(-2, 4 - n)]

Sentence = tuple[pycrfsuite.ItemSequence, list[str]]


def emit(**fields: object) -> None:
    print(json.dumps(fields), flush=True)


def timed(call: Callable[[], Any]) -> tuple[Any, dict[str, float]]:
    cpu, wall = time.process_time(), time.perf_counter()
    result = call()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    return result, {"cpu_s": round(cpu, 4), "wall_s": round(wall, 4)}


def climb(
    fit: Callable[[Any], np.ndarray],
    efforts: Iterable[float],
    gap_of: Callable[[np.ndarray], float],
    **labels: object,
) -> None:
    """Report the first effort that meets each target, or the last one tried."""
    pending = list(TARGETS)
    for effort in efforts:
        weights, cost = timed(partial(fit, effort))
        row = {**labels, "effort": effort, "gap": gap_of(weights), **cost}
        while pending and row["gap"] <= pending[0]:
            emit(**row, target=pending.pop(0), reached=True)
        if not pending:
            return
        if cost["cpu_s"] > RUN_CAP_CPU_S:
            break
    emit(**row, target=pending[0], reached=False)


def sklearn_fit(x: Any, y: np.ndarray, lam: float, solver: str, n: int) -> np.ndarray:
    model = LogisticRegression(
        C=1 / (lam * len(y)),
        solver=solver,
        fit_intercept=False,
        tol=1e-12,
        max_iter=n,
        random_state=0,
    )
    return model.fit(x, y).coef_.T


def liblinear_fit(problem: Any, solver: int, tol: float) -> np.ndarray:
    options = liblinearutil.parameter(f"-s {solver} -c 1 -e {tol} -q")
    model = liblinearutil.train(problem, options)
    return np.array(model.get_decfun()[0]) * model.get_labels()[0]


def ridge() -> None:
    """Closed-form minimum of |Xw - y|^2 / (2n) + lam/2 |w|^2 on the first 404 rows."""
    x, y = load_svmlight_file(DATA / "housing_scale")
    x, y, lam = x[:404].toarray(), y[:404], 1e-2
    w = np.linalg.solve(x.T @ x / 404 + lam * np.eye(13), x.T @ y / 404)
    best = np.mean((x @ w - y) ** 2) / 2 + lam / 2 * w @ w
    emit(problem="housing", lam=lam, f_star=best)


def binary() -> None:
    x, y = load_svmlight_file(DATA / "a9a", n_features=123)
    x.indices, x.indptr = x.indices.astype(np.int32), x.indptr.astype(np.int32)
    lam = 1 / len(y)

    def objective(w: np.ndarray) -> float:
        w = w.ravel()
        return float(np.logaddexp(0, -y * (x @ w)).mean() + lam / 2 * w @ w)

    best = objective(sklearn_fit(x, y, lam, "newton-cholesky", 50))
    emit(problem="a9a", lam=lam, f_star=best)
    run = partial(climb, gap_of=lambda w: objective(w) / best - 1, problem="a9a")
    problem = liblinearutil.problem(y, x)
    for name, code in (("primal", 0), ("dual", 7)):
        tolerances = [2.0**-k for k in range(-3, 30)]
        run(partial(liblinear_fit, problem, code), tolerances, peer=f"liblinear {name}")
    for name in ("newton-cholesky", "newton-cg", "lbfgs", "sag", "saga"):
        run(partial(sklearn_fit, x, y, lam, name), ITERATIONS, peer=f"sklearn {name}")


def read_idx(name: str, offset: int) -> np.ndarray:
    raw = gzip.decompress((DATA / name).read_bytes())
    return np.frombuffer(raw, np.uint8, offset=offset)


def multinomial() -> None:
    x = read_idx("mnist-t10k-images-idx3-ubyte.gz", 16).reshape(-1, 784) / 255
    y = read_idx("mnist-t10k-labels-idx1-ubyte.gz", 8)
    lam = 1e-3

    def objective(w: np.ndarray) -> float:
        scores = x @ w
        loss = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        return float(loss.mean() + lam / 2 * np.sum(w * w))

    best = objective(sklearn_fit(x, y, lam, "newton-cg", 30))
    emit(problem="mnist10k", lam=lam, f_star=best)
    run = partial(climb, gap_of=lambda w: objective(w) / best - 1, problem="mnist10k")
    for name in ("newton-cg", "lbfgs", "saga"):
        run(partial(sklearn_fit, x, y, lam, name), ITERATIONS, peer=f"sklearn {name}")


def attributes(words: tuple[str, ...], tags: tuple[str, ...], at: int) -> list[str]:
    """Up to 19 n-gram attributes of one token; those leaving the sentence are dropped."""
    return [
        f"{kind}{gram}=" + "|".join(column[at + k] for k in gram)
        for kind, column, grams in (("w", words, WORD_GRAMS), ("t", tags, TAG_GRAMS))
        for gram in grams
        if at + gram[0] >= 0 and at + gram[-1] < len(words)
    ]


def read_conll(split: str) -> list[Sentence]:
    text = gzip.decompress((DATA / f"conll2000-{split}.txt.gz").read_bytes()).decode()
    sentences = []
    for block in text.strip().split("\n\n"):
        words, tags, chunks = zip(*map(str.split, block.splitlines()), strict=True)
        items = [attributes(words, tags, at) for at in range(len(words))]
        labels = [chunk if chunk.endswith("-NP") else "O" for chunk in chunks]
        sentences.append((pycrfsuite.ItemSequence(items), labels))
    return sentences


def spans(labels: list[str]) -> set[tuple[int, int]]:
    found, start = set(), None
    for at, label in enumerate([*labels, "O"]):
        if start is not None and label != "I-NP":
            found.add((start, at))
            start = None
        if start is None and label != "O":
            start = at
    return found


def chunk_f1(model: str, sentences: list[Sentence]) -> float:
    tagger = pycrfsuite.Tagger()
    tagger.open(model)
    pairs = [(spans(tagger.tag(items)), spans(gold)) for items, gold in sentences]
    hits = sum(len(guess & gold) for guess, gold in pairs)
    return 200 * hits / sum(len(guess) + len(gold) for guess, gold in pairs)


def crf() -> None:
    """Noun-phrase chunking; the objective is the summed log loss + |w|^2."""
    train, test = read_conll("train"), read_conll("test")
    trainer = pycrfsuite.Trainer(verbose=False)
    for items, labels in train:
        trainer.append(items, labels)
    # A ladder of caps, so that the peer too is timed to a score and not to convergence.
    ladder = [("lbfgs", cap) for cap in (30, 40, 50, 60, 80, 120)]
    for algorithm, cap in [*ladder, ("l2sgd", 5), ("l2sgd", 10), ("l2sgd", 30)]:
        trainer.select(algorithm)
        trainer.set_params({"c2": 1.0, "max_iterations": cap})
        with tempfile.TemporaryDirectory() as folder:
            _, cost = timed(partial(trainer.train, f"{folder}/model"))
            f1 = chunk_f1(f"{folder}/model", test)
        log = trainer.logparser.iterations
        passes = np.cumsum([step.get("linesearch_trials", 1) for step in log])
        gaps = np.array([step["loss"] for step in log]) / log[-1]["loss"] - 1
        emit(
            problem="conll2000-np",
            peer=f"crfsuite {algorithm}",
            weights=trainer.logparser.featgen_num_features,
            passes=int(passes[-1]),
            passes_within_1e_3_of_last=int(passes[np.argmax(gaps <= 1e-3)]),
            cpu_s_per_pass=round(sum(step["time"] for step in log) / passes[-1], 4),
            logged_loss=log[-1]["loss"],
            f1=round(f1, 2),
            **cost,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore", ConvergenceWarning)
    cases = {case.__name__: case for case in (ridge, binary, multinomial, crf)}
    with threadpool_limits(1):
        for chosen in sys.argv[1:] or cases:
            cases[chosen]()
