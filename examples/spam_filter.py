"""A spam filter on sparse word counts. The messages are made up here, from three lists of words."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from fastml.linear_model import LogisticRegression
from fastml.metrics import precision_score, recall_score

rng = np.random.default_rng(0)
common = ["the", "you", "your", "today", "please", "this", "for", "now", "and", "with"]
typical = {
    "ham": ["meeting", "lunch", "report", "thanks", "tomorrow", "agenda", "draft", "review"],
    "spam": ["free", "winner", "prize", "claim", "urgent", "offer", "cash", "click"],
}


def message(label: str) -> str:
    """Return common words, mostly the label's own words, and a rare token."""
    topics = rng.choice([label, "ham", "spam"], 5, p=[0.7, 0.15, 0.15])
    words = [*rng.choice(common, 6), *(rng.choice(typical[topic]) for topic in topics)]
    return " ".join([*words, f"ref{rng.integers(5000)}"])


labels = rng.choice(["ham", "spam"], 4000, p=[0.8, 0.2])
messages = [message(label) for label in labels]

# One column per word. The matrix stays sparse in the fit: only its stored entries are read.
counter = CountVectorizer()
train, test = counter.fit_transform(messages[:3000]), counter.transform(messages[3000:])
model = LogisticRegression().fit(train, labels[:3000])

truth, flagged = labels[3000:] == "spam", model.predict(test) == "spam"
print(f"{train.shape[1]} words; precision {precision_score(truth, flagged):.3f}")
print(f"recall {recall_score(truth, flagged):.3f}")
print("most telling:", *counter.get_feature_names_out()[model.coef_[0].argsort()[-5:]])
new = counter.transform(["claim your free prize now", "please review the draft agenda"])
print("chance of spam:", model.predict_proba(new)[:, 1].round(3))
