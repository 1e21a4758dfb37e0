"""Scores of predictions, with scikit-learn's names and signatures."""

from fastml.metrics._areas import average_precision_score, roc_auc_score
from fastml.metrics._classification import accuracy_score, confusion_matrix
from fastml.metrics._curves import auc, precision_recall_curve, roc_curve
from fastml.metrics._log_loss import log_loss
from fastml.metrics._pairwise import pairwise_distances
from fastml.metrics._precision_recall import (
    f1_score,
    fbeta_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
)
from fastml.metrics._regression import (
    mean_absolute_error,
    mean_squared_error,
    r2_score,
    root_mean_squared_error,
)
from fastml.metrics._report import classification_report
from fastml.metrics._silhouette import silhouette_samples, silhouette_score
from fastml.metrics._threshold import Threshold, choose_threshold

__all__ = [
    "Threshold",
    "accuracy_score",
    "auc",
    "average_precision_score",
    "choose_threshold",
    "classification_report",
    "confusion_matrix",
    "f1_score",
    "fbeta_score",
    "log_loss",
    "mean_absolute_error",
    "mean_squared_error",
    "pairwise_distances",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_score",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "silhouette_samples",
    "silhouette_score",
]
