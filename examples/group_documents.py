"""Group documents by their word frequencies, with no labels. The documents are SciPy's docstrings."""

import inspect
from collections import Counter

import matplotlib.pyplot as plt
import numpy as np
from scipy import interpolate, linalg, ndimage, optimize, signal
from sklearn.feature_extraction.text import TfidfVectorizer

from fastml.cluster import KMeans
from fastml.metrics import silhouette_score

# The module that a text came from is kept only to judge the groups afterwards.
sources = {
    inspect.getdoc(member).partition("Examples\n")[0]: module.__name__.removeprefix("scipy.")
    for module in (interpolate, linalg, ndimage, optimize, signal)
    for _, member in inspect.getmembers(module, callable)
    if len(inspect.getdoc(member) or "") > 300
}
origins = np.array(list(sources.values()))

# One sparse row for each text, of length 1, in which rare words count for more.
words = TfidfVectorizer(
    stop_words="english", token_pattern=r"\b[a-z]{4,}\b", min_df=3, max_df=0.3, sublinear_tf=True
)
X = words.fit_transform(sources)
model = KMeans(6, n_init=10, random_state=0).fit(X)
score = silhouette_score(X.toarray(), model.labels_)
print(f"{X.shape[0]} texts, {X.shape[1]} words; silhouette {score:.2f} (low, as is usual for text)")

# A centre is its group's mean row, so its largest entries say what the group is about.
figure, panels = plt.subplots(2, 3, figsize=(11, 6), layout="constrained", sharex=True)
for group, (panel, centre) in enumerate(zip(panels.flat, model.cluster_centers_, strict=True)):
    top = centre.argsort()[-8:]
    members = origins[model.labels_ == group]
    origin, count = Counter(members).most_common(1)[0]
    panel.barh(words.get_feature_names_out()[top], centre[top], color=f"C{group}")
    panel.set_title(f"{len(members)} texts, {count / len(members):.0%} from {origin}")
    print(f"{panel.get_title()}: {', '.join(words.get_feature_names_out()[top[::-1]])}")
figure.supxlabel("Weight of the word in the group's centre")
figure.savefig("group_documents.png")
