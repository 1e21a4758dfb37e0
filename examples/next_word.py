"""Self-supervised learning: predict the next word of Python's manual. The text supplies its own labels."""

import re
from collections import Counter
from pydoc_data.topics import topics

import numpy as np

from fastml.neural_network import MLPClassifier

VOCABULARY, CONTEXT = 200, 3

# Topics quote each other. Keeping each paragraph once stops the test from repeating the training text.
paragraphs = list(dict.fromkeys(part for text in topics.values() for part in text.lower().split("\n\n")))
np.random.default_rng(0).shuffle(paragraphs)
words = re.findall(r"[a-z]+", " ".join(paragraphs))
known = [word for word, _ in Counter(words).most_common(VOCABULARY)]
number = {word: index for index, word in enumerate(known)}


def features(contexts: np.ndarray) -> np.ndarray:
    """Return a row of flags for each context: which word is in each place. Rare words share a flag."""
    return np.eye(VOCABULARY + 1, dtype=np.float32)[contexts].reshape(len(contexts), -1)


codes = np.array([number.get(word, VOCABULARY) for word in words])
windows = np.lib.stride_tricks.sliding_window_view(codes, CONTEXT + 1)
windows = windows[windows[:, -1] < VOCABULARY]  # Only known words are asked for.
X, y = features(windows[:, :-1]), np.array(known)[windows[:, -1]]
split = len(y) * 9 // 10

model = MLPClassifier(64, learning_rate_init=0.003, early_stopping=True, n_iter_no_change=2, random_state=0)
model.fit(X[:split], y[:split])
print(f"{split:,} examples, {model.n_iter_} epochs")
print(f"Always guessing {known[0]!r}: {np.mean(y[split:] == known[0]):.0%} right")
print(f"The network: {model.score(X[split:], y[split:]):.0%} right")

for prompt in ("an exception is", "can be used", "a new class"):
    context = np.array([[number.get(word, VOCABULARY) for word in prompt.split()]])
    chances = model.predict_proba(features(context))[0]
    print(
        prompt, "...", ", ".join(f"{model.classes_[i]} {chances[i]:.0%}" for i in chances.argsort()[:-4:-1])
    )
