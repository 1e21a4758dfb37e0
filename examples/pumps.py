"""Will this pump fail? Ask the three most similar pumps on record."""

import numpy as np
from sklearn.pipeline import make_pipeline

from fastml.neighbors import KNeighborsClassifier
from fastml.preprocessing import StandardScaler

# Vibration in mm/s and temperature in °C.
healthy = [(2.1, 55), (2.8, 60), (3.0, 58), (3.5, 63), (4.2, 66), (2.5, 57)]
failed = [(6.8, 78), (7.5, 82), (5.9, 75), (8.1, 85), (6.2, 71), (7.0, 80)]
labels = np.repeat([0, 1], 6)

# Unscaled, a degree would count as much as a mm/s, and temperature would decide almost alone.
scaler, classifier = StandardScaler(), KNeighborsClassifier(n_neighbors=3)
model = make_pipeline(scaler, classifier).fit(healthy + failed, labels)

readings = [(3.2, 61), (6.5, 74), (5.0, 69)]
nearest = classifier.kneighbors(scaler.transform(readings), return_distance=False)
for reading, votes, verdict in zip(readings, labels[nearest], model.predict(readings), strict=True):
    print(f"{reading}: neighbours {votes} -> {'failed' if verdict else 'healthy'}")
