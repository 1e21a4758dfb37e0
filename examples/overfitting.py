"""A higher degree always fits the training points better. Only held-out points show when to stop."""

import matplotlib.pyplot as plt
import numpy as np

from fastml.linear_model import PolynomialRegression
from fastml.metrics import mean_squared_error
from fastml.model_selection import sweep_degree

rng = np.random.default_rng(1)
X = np.sort(rng.random(30))[:, None]
y = np.sin(2 * np.pi * X[:, 0]) + rng.normal(0, 0.2, 30)
train, test = np.split(rng.permutation(30), [20])

figure, panels = plt.subplots(1, 4, figsize=(12, 3), sharey=True, layout="constrained")
grid = np.linspace(0, 1, 400)[:, None]
print("degree  train MSE  test MSE")
for panel, degree in zip(panels, (1, 3, 9, 15), strict=True):
    model = PolynomialRegression(degree).fit(X[train], y[train])
    errors = [mean_squared_error(y[rows], model.predict(X[rows])) for rows in (train, test)]
    print(f"{degree:6} {errors[0]:10.3f} {errors[1]:9.3f}")
    panel.plot(grid, model.predict(grid), color="black")
    panel.scatter(X[train], y[train], label="train")
    panel.scatter(X[test], y[test], marker="x", label="test")
    panel.set(title=f"degree {degree}: test MSE {errors[1]:.3f}", xlabel="x", ylim=(-2, 2))
panels[0].legend()
figure.savefig("overfitting.png")

# Choose the degree by cross-validation on the training points, so that the test points stay unseen.
sweep = sweep_degree(X[train], y[train], range(1, 10), scoring="neg_mean_squared_error")
print(f"cross-validation chooses degree {sweep.best_value}")
