"""Diagnosis from symptoms: each finding updates a Bayesian network's beliefs. The figures are made up."""

import matplotlib.pyplot as plt
import numpy as np

from fastml.bayes import BayesianNetwork

causes = {
    "fever": ["flu", "pneumonia"],
    "cough": ["flu", "pneumonia"],
    "sneezing": ["flu", "hay fever"],
    "x-ray shadow": ["pneumonia"],
}
# The chance of "yes", with an axis for each cause: first where it is present, then where it is not.
chances = {
    "flu": 0.08,
    "pneumonia": 0.01,
    "hay fever": 0.15,
    "fever": [[0.97, 0.8], [0.85, 0.02]],
    "cough": [[0.97, 0.6], [0.92, 0.08]],
    "sneezing": [[0.92, 0.4], [0.85, 0.04]],
    "x-ray shadow": [0.9, 0.01],
}
network = BayesianNetwork(
    edges=[(cause, symptom) for symptom in causes for cause in causes[symptom]],
    tables={node: np.stack([yes, np.subtract(1, yes)], axis=-1) for node, yes in chances.items()},
    states=dict.fromkeys(chances, ("yes", "no")),
)

findings = [("cough", "yes"), ("fever", "yes"), ("sneezing", "no"), ("x-ray shadow", "yes")]
stages = [dict(findings[:count]) for count in range(len(findings) + 1)]
labels = ["nothing known", *(f"+ {symptom}: {state}" for symptom, state in findings)]
figure, panel = plt.subplots(figsize=(8, 4), layout="constrained")
for disease in ("flu", "pneumonia", "hay fever"):
    panel.plot(labels, [network.query(disease, evidence)["yes"] for evidence in stages], "o-", label=disease)
# The shadow says nothing of flu itself, but pneumonia now explains the fever and the cough away.
panel.set(title="Belief in each disease as findings come in", ylabel="probability", ylim=(0, 1))
panel.legend()
figure.savefig("diagnosis.png")
print("Most probable explanation:", network.most_probable(stages[-1]))
