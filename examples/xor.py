"""One neuron cannot learn XOR, since no line parts its classes. A hidden layer can."""

import matplotlib.pyplot as plt
import numpy as np

from fastml.neural_network import MLPClassifier

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=float)
y = np.array([0, 1, 1, 0])

# With no hidden layer, the network is a single logistic neuron.
neuron = MLPClassifier(hidden_layer_sizes=(), max_iter=2000, random_state=0).fit(X, y)
network = MLPClassifier(hidden_layer_sizes=(100,), max_iter=2000, random_state=0).fit(X, y)

axis = np.linspace(-0.5, 1.5, 300)
grid = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
figure, panels = plt.subplots(1, 2, figsize=(8, 4), layout="constrained")
for panel, (name, model) in zip(
    panels, {"One neuron": neuron, "A hidden layer": network}.items(), strict=True
):
    title = f"{name}: {(model.predict(X) == y).sum()} of 4 right"
    print(title)
    regions = model.predict(grid).reshape(300, 300)
    panel.pcolormesh(axis, axis, regions, cmap="coolwarm", vmin=0, vmax=1, alpha=0.3)
    panel.scatter(*X.T, c=y, cmap="coolwarm", s=200, edgecolors="black")
    panel.set(title=title, xticks=[0, 1], yticks=[0, 1], aspect="equal")
figure.savefig("xor.png")
