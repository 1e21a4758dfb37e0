"""Linear models for regression and classification."""

from fastml.linear_model._descent import Descent, DivergenceError
from fastml.linear_model._gradient import squared_error_gradient
from fastml.linear_model._gradient_descent import GradientDescentRegressor, gradient_descent
from fastml.linear_model._inference import Inference
from fastml.linear_model._least_squares import LinearRegression
from fastml.linear_model._logistic import LogisticRegression
from fastml.linear_model._perceptron import Perceptron, PerceptronFit, perceptron_train
from fastml.linear_model._polynomial import PolynomialRegression
from fastml.linear_model._ridge import Ridge
from fastml.linear_model._ridge_cv import RidgeCV
from fastml.linear_model._sgd import SGDRegressor

__all__ = [
    "Descent",
    "DivergenceError",
    "GradientDescentRegressor",
    "Inference",
    "LinearRegression",
    "LogisticRegression",
    "Perceptron",
    "PerceptronFit",
    "PolynomialRegression",
    "Ridge",
    "RidgeCV",
    "SGDRegressor",
    "gradient_descent",
    "perceptron_train",
    "squared_error_gradient",
]
