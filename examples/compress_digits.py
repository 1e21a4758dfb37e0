"""Store each 64-pixel digit as a few numbers, and see how much of it comes back."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

from fastml.decomposition import PCA

X = load_digits().data
# The first ten images, the digits 0 to 9, are left out of the fit.
shown, train = X[:10], X[10:]

rows = {"original": shown}
for count in (32, 16, 8, 2):
    pca = PCA(count).fit(train)
    rows[f"{count} numbers"] = pca.inverse_transform(pca.transform(shown))
    kept, error = pca.explained_variance_ratio_.sum(), pca.reconstruction_error(shown).mean()
    print(f"{count:2} components keep {kept:.0%} of the variance; squared error per image {error:.0f}")

figure, panels = plt.subplots(len(rows), 10, figsize=(9, 4.5), layout="constrained")
for line, (title, images) in zip(panels, rows.items(), strict=True):
    for panel, image in zip(line, images, strict=True):
        panel.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=16)
        panel.set(xticks=[], yticks=[])
    line[0].set_ylabel(title, rotation=0, ha="right", va="center")
figure.savefig("compress_digits.png")
