"""Flag unusual sensor readings, for a machine that idles steadily and works roughly.

No single distance separates odd from normal here: a gap that is ordinary under load is a fault at idle.
The local outlier factor compares each reading with its own neighbours instead.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.pipeline import make_pipeline

from fastml.neighbors import LocalOutlierFactor
from fastml.preprocessing import StandardScaler

rng = np.random.default_rng(0)
idle = rng.normal([1.5, 45], [0.1, 0.7], (400, 2))
load = rng.normal([5.0, 70], [0.7, 4.0], (600, 2))
history = np.vstack([idle, load])

# With novelty=True the history counts as normal, and new readings are judged against it.
model = make_pipeline(StandardScaler(), LocalOutlierFactor(novelty=True, contamination=0.005)).fit(history)

today = np.array([[1.55, 45.5], [2.2, 45.0], [5.7, 70.0], [3.0, 58.0], [7.5, 55.0]])
odd = model.predict(today) == -1
for reading, factor, flagged in zip(today, -model.score_samples(today), odd, strict=True):
    print(
        f"{reading[0]:4.2f} mm/s, {reading[1]:4.1f} °C: factor {factor:4.1f}{'  <- odd' if flagged else ''}"
    )

vibration, temperature = np.meshgrid(np.linspace(0.5, 8.5, 300), np.linspace(38, 88, 300))
margin = model.decision_function(np.column_stack([vibration.ravel(), temperature.ravel()]))
figure, axes = plt.subplots(layout="constrained")
axes.contourf(vibration, temperature, margin.reshape(300, 300), [0, np.inf], colors="#dbe9f6")
axes.scatter(*history.T, s=4, color="grey", label="history")
axes.scatter(*today[~odd].T, color="tab:blue", edgecolor="white", s=60, label="today: normal")
axes.scatter(*today[odd].T, color="tab:red", marker="X", s=60, label="today: odd")
axes.set(
    xlabel="vibration (mm/s)", ylabel="temperature (°C)", title="Readings in the shaded areas pass as normal"
)
axes.legend(loc="upper left")
figure.savefig("odd_readings.png", dpi=120)
