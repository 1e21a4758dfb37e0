"""The same training in other libraries."""

import warnings

from fastml._core.types import Indices, Matrix


def scikit_learn(
    X: Matrix, y: Indices, queries: Matrix, hidden: int, epochs: int, batch_size: int, rate: float
) -> Indices:
    from sklearn.neural_network import MLPClassifier

    model = MLPClassifier(
        hidden, batch_size=batch_size, learning_rate_init=rate, max_iter=epochs, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y).predict(queries)


def pytorch(
    X: Matrix, y: Indices, queries: Matrix, hidden: int, epochs: int, batch_size: int, rate: float
) -> Indices:
    import torch
    from torch import nn

    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(X.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, int(y.max()) + 1))
    optimiser = torch.optim.Adam(network.parameters(), lr=rate, fused=True)
    rows, labels = torch.tensor(X), torch.tensor(y)
    for _ in range(epochs):
        order = torch.randperm(len(rows))
        for batch, truth in zip(rows[order].split(batch_size), labels[order].split(batch_size), strict=True):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(batch), truth).backward()
            optimiser.step()
    with torch.no_grad():
        return network(torch.tensor(queries)).argmax(dim=1).numpy()
