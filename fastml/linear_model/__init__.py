"""Linear models for regression and classification."""

from fastml.linear_model._descent import Descent, DivergenceError
from fastml.linear_model._gradient import squared_error_gradient
from fastml.linear_model._gradient_descent import GradientDescentRegressor, gradient_descent
from fastml.linear_model._inference import Inference
from fastml.linear_model._least_squares import LinearRegression
from fastml.linear_model._polynomial import PolynomialRegression
from fastml.linear_model._ridge import Ridge
from fastml.linear_model._ridge_cv import RidgeCV

__all__ = [
    "Descent",
    "DivergenceError",
    "GradientDescentRegressor",
    "Inference",
    "LinearRegression",
    "PolynomialRegression",
    "Ridge",
    "RidgeCV",
    "gradient_descent",
    "squared_error_gradient",
]
