"""Complete a patient's record: a Hopfield network recalls the profile that fits. The data are made up."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.colors import ListedColormap

from fastml.associative import HopfieldNetwork

random = np.random.default_rng(0)
profiles = random.random((8, 60)) < 0.3  # Which of 60 findings go with each of 8 conditions.
memory = HopfieldNetwork().fit(profiles)

# A patient with the fourth condition: a third of the record is blank, and three entries are wrong.
record = profiles[3].astype(float)
places = random.permutation(60)
record[places[:20]] = np.nan
record[places[20:23]] = 1 - record[places[20:23]]

rows = {
    "the record": record,
    "blanks filled": memory.recall(record, clamp=True),
    "errors repaired too": memory.recall(record),
    "the true profile": profiles[3],
}
for name, row in rows.items():
    print(f"{name}: {(row == profiles[3]).sum()} of 60 right, energy {memory.energy(row):.1f}")

figure, panel = plt.subplots(figsize=(10, 2.6), layout="constrained")
colours = ListedColormap(["whitesmoke", "navy"]).with_extremes(bad="orange")
panel.pcolormesh(np.array(list(rows.values())), cmap=colours, edgecolors="white")
panel.set(title="Findings: present (blue), absent (grey), blank (orange)", xlabel="finding", ylim=(4, 0))
panel.set_yticks(np.arange(4) + 0.5, list(rows))
figure.savefig("patient_record.png")
