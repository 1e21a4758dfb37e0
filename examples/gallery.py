"""Draw every picture of `fastml.plot`, as three files in the current folder."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris, make_moons
from sklearn.pipeline import make_pipeline

from fastml import gradient_descent, perceptron_train, plot
from fastml.linear_model import PolynomialRegression
from fastml.model_selection import sweep_degree
from fastml.neighbors import KNeighborsClassifier
from fastml.preprocessing import StandardScaler

rng = np.random.default_rng(1)

# Descent. On a column that is not centred the bowl is a tilted valley, and large steps zigzag down it.
x = rng.uniform(-1, 3, 60)
y = 4 + 3 * x + rng.normal(0, 0.5, 60)
start = {"intercept_init": -6, "coef_init": [3], "max_iter": 40, "tol": None, "keep_path": True}
raw = gradient_descent(x, y, 0.27, standardize=False, **start)
standardised = gradient_descent(x, y, 0.27, **start)

figure = plt.figure(figsize=(10, 8), layout="constrained")
plot.cost_surface(x, y, raw, ax=figure.add_subplot(221, projection="3d")).set_title("The cost of a line")
plot.cost_contours(x, y, raw, ax=figure.add_subplot(222)).set_title("The same descent from above")
curves = {"raw column": raw, "standardised": standardised}
plot.loss_curves(curves, ax=figure.add_subplot(223)).set_title("Standardising makes the bowl round")
plot.learning_rates(x, y, [0.01, 0.05, 0.3, 1.05], ax=figure.add_subplot(224)).set_title("Learning rates")
figure.savefig("descent.png")

# Overfitting. The training error only falls with the degree; the validation error turns back up.
x = rng.uniform(0, 1, (30, 1))
y = np.sin(2 * np.pi * x[:, 0]) + rng.normal(0, 0.2, 30)
models = {f"degree {degree}": PolynomialRegression(degree).fit(x, y) for degree in (1, 3, 15)}
sweep = sweep_degree(x, y, range(1, 13), cv=5, scoring="neg_mean_squared_error")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
plot.fitted_curve(models, x, y, ax=left).set_title("Too stiff, about right, too free")
plot.train_validation(sweep, ax=right).set_title("Choosing the degree")
figure.savefig("overfitting.png")

# Classes. A pipeline is drawn in the units of the data, though its model sees standardised columns.
figure, (left, middle, right) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
X, y = make_moons(200, noise=0.22, random_state=0)
plot.decision_regions(KNeighborsClassifier(9).fit(X, y), X, y, ax=left).set_title("Nine neighbours vote")

pumps = [[2.1, 55], [2.8, 60], [3.0, 58], [3.5, 63], [4.2, 66], [2.5, 57]]
pumps += [[6.8, 78], [7.5, 82], [5.9, 75], [8.1, 85], [6.2, 71], [7.0, 80]]
states = ["healthy"] * 6 + ["failed"] * 6
model = make_pipeline(StandardScaler(), KNeighborsClassifier(3)).fit(pumps, states)
plot.neighbors(model, pumps, states, [5.0, 69], ax=middle)
middle.set(title="One query's neighbours", xlabel="vibration", ylabel="temperature")

iris = load_iris()
X, y = iris.data[:100, :2], iris.target_names[iris.target[:100]]
plot.perceptron_boundary(perceptron_train(X, y, shuffle=False, keep_path=True), X, y, ax=right)
right.set(title="The perceptron, epoch by epoch", xlabel=iris.feature_names[0], ylabel=iris.feature_names[1])
figure.savefig("classes.png")

print("Saved descent.png, overfitting.png and classes.png")
