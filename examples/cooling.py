"""How much cooling power does a warmer day take? A straight line, found by gradient descent."""

import numpy as np

from fastml.linear_model import DivergenceError, GradientDescentRegressor, LinearRegression

temperature = np.array([[-20], [-10], [-5], [0], [5], [10], [15], [20], [25], [30]])  # °C
power = np.array([105, 168, 180, 214, 236, 262, 297, 318, 352, 371])  # kW

# With tol=None it takes exactly max_iter steps.
model = GradientDescentRegressor(learning_rate=0.1, max_iter=200, tol=None).fit(temperature, power)
for step in (0, 10, 50, 199):
    print(f"loss before step {step:3}: {model.loss_curve_[step]:.1f}")

# The steps are taken on standardised temperatures, but the line comes back in degrees.
print(f"power = {model.intercept_:.1f} + {model.coef_[0]:.2f} x temperature")
print(f"at 28 degrees: {model.predict([[28]])[0]:.0f} kW")

exact = LinearRegression().fit(temperature, power)
print(f"least squares: {exact.intercept_:.1f} + {exact.coef_[0]:.2f} x temperature")

# Too long a step lands further up the other side of the valley each time.
try:
    GradientDescentRegressor(learning_rate=1.1).fit(temperature, power)
except DivergenceError as error:
    print(error)
