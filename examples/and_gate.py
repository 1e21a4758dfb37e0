"""A perceptron learns the AND gate, epoch by epoch, and cannot learn XOR."""

import fastml

inputs = [[0, 0], [0, 1], [1, 0], [1, 1]]

# Rosenblatt's rule as one would work it on paper: raw inputs, in order, from zero.
fit = fastml.perceptron_train(inputs, [0, 0, 0, 1], shuffle=False, standardize=False, keep_path=True)
print("epoch  mistakes  weights  bias")
for epoch, (mistakes, (bias, first, second)) in enumerate(zip(fit.mistakes, fit.path, strict=True)):
    print(f"{epoch:5}  {mistakes:8}  {first:3.0f} {second:3.0f}  {bias:4.0f}")
print("outputs:", (inputs @ fit.coef + fit.intercept > 0).astype(int))

# No line separates XOR, so no epoch is clean: the fit warns, and keeps the best weights that it saw.
print("XOR converged:", fastml.perceptron_train(inputs, [0, 1, 1, 0]).converged)
