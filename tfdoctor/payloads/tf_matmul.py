"""Times a matrix product and checks it against a float64 reference."""

import time

MYPY = False
if MYPY:
    from typing import Any, Callable

SMALLEST, LARGEST = 256, 8192
GROW_BELOW_SECONDS = 0.02
SAMPLE_SECONDS = 0.05
SYNC_ROWS = 8
# Of a typical element. TF32 and float16 keep 11 bits, which gives errors near 0.0005.
TOLERANCE = 0.02
REFERENCE_COLUMNS = 256

clock = getattr(time, "perf_counter", time.time)


def find_wrong(np, left, right, result):
    # type: (Any, Any, Any, Any) -> str | None
    """Says where `result` differs from left times right, for inputs of unit variance.

    A whole float64 product of the largest size takes a small CPU a minute. So runs of neighbouring columns are summed
    on both sides: every element still counts, and one that is off by an eighth of a typical element shows.
    """
    size = len(left)
    run = max(1, size // REFERENCE_COLUMNS)

    def summed(matrix):
        # type: (Any) -> Any
        return matrix.reshape(size, size // run, run).sum(axis=2, dtype="float64")

    columns = summed(right)
    want = np.concatenate([left[row : row + 512].astype("float64").dot(columns) for row in range(0, size, 512)])
    got = summed(result)
    wrong = np.argwhere(~(np.abs(got - want) <= TOLERANCE * (size * run) ** 0.5))  # written so that NaN is wrong
    if not len(wrong):
        return None
    row, group = wrong[0]
    where = "column %d" % group if run == 1 else "the sum of columns %d-%d" % (group * run, group * run + run - 1)
    return "in a %d x %d product, row %d, %s is %.6g and should be %.6g (%d of %d values differ)" % (
        (size, size, row, where, got[row, group], want[row, group], len(wrong), got.size)
    )


def timed(multiply, times):
    # type: (Callable[[int], Any], int) -> float
    start = clock()
    multiply(times)
    return float(max(clock() - start, 1e-9) / times)


def largest_size(free_bytes):
    # type: (int | None) -> int
    size = LARGEST if free_bytes else LARGEST // 4
    # Two inputs and two results, in an allocator that grows by doubling, within half of what is free.
    while free_bytes and size > SMALLEST and 8 * size * size * 4 > free_bytes // 2:
        size //= 2
    return size


def measure(np, backend, device, dtype, free_bytes, budget):
    # type: (Any, Any, str, str, int | None, float) -> dict[str, Any]
    random = np.random.RandomState(0)
    size = SMALLEST
    while True:
        left = random.standard_normal((size, size)).astype(dtype)
        right = np.ascontiguousarray(left[::-1, ::-1])  # as random, at half the cost
        rows = (left[:SYNC_ROWS] / size).astype(dtype)
        multiply, fetch, close = backend.product(device, left, right, rows)
        multiply(1)  # warm-up: libraries load and kernels are chosen here
        once = min(timed(multiply, 1), timed(multiply, 1))
        if once >= GROW_BELOW_SECONDS or size >= largest_size(free_bytes):
            break
        close()
        del multiply, fetch
        size *= 2
    times = max(1, int(SAMPLE_SECONDS / once))
    samples = []  # type: list[float]
    deadline = clock() + budget
    while len(samples) < 3 or clock() < deadline:
        samples.append(timed(multiply, times))
    wrong = find_wrong(np, left, right, fetch())
    close()
    tf32 = dtype == "float32" and backend.uses_tf32(device)
    timing = {"size": size, "seconds": float(np.median(samples)), "samples": len(samples), "tf32": tf32}
    return {"outcome": "wrong" if wrong else "ok", "error": wrong or "", "timing": timing}
