"""Sum the products of centred columns in plain Python, then eliminate."""

from fastml._core.types import Matrix, Vector

PARENT = None


def run(X: Matrix, y: Vector) -> list[float]:
    rows = [[*row, target] for row, target in zip(X.tolist(), y.tolist(), strict=True)]
    size = X.shape[1]
    means = [sum(column) / len(rows) for column in zip(*rows, strict=True)]
    system = [[0.0] * (size + 1) for _ in range(size)]
    for row in rows:
        for i in range(size):
            for j in range(size + 1):
                system[i][j] += (row[i] - means[i]) * (row[j] - means[j])
    for pivot in range(size):
        for i in range(size):
            if i != pivot:
                factor = system[i][pivot] / system[pivot][pivot]
                system[i] = [a - factor * b for a, b in zip(system[i], system[pivot], strict=True)]
    coef = [system[i][size] / system[i][i] for i in range(size)]
    return [means[size] - sum(coef[i] * means[i] for i in range(size)), *coef]
