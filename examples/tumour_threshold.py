"""Set a tumour classifier's threshold for recall: a missed cancer costs more than a second test.

The data are the Wisconsin diagnostic breast cancer measurements that come with scikit-learn.
"""

from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.pipeline import make_pipeline

from fastml.metrics import choose_threshold, confusion_matrix
from fastml.preprocessing import StandardScaler
from fastml.svm import SVC

X, diagnosis = load_breast_cancer(return_X_y=True)
malignant = diagnosis == 0
X_train, X_test, y_train, y_test = train_test_split(
    X, malignant, test_size=0.4, stratify=malignant, random_state=0
)
model = make_pipeline(StandardScaler(), SVC())

# A model is too sure of the rows that trained it, so the threshold is chosen on held-out scores.
held_out = cross_val_predict(model, X_train, y_train, method="decision_function")
chosen = choose_threshold(y_train, held_out, min_recall=0.99)

# The test rows had no part in either choice, so they show what to expect of new patients.
scores = model.fit(X_train, y_train).decision_function(X_test)
for name, threshold in ("default", 0.0), ("for 99% recall", chosen.threshold):
    (_, false_alarms), (missed, found) = confusion_matrix(y_test, scores >= threshold)
    print(f"Threshold {threshold:+.2f} ({name}): {found} found, {missed} missed, {false_alarms} false alarms")
