loss:
  gamma: 0.05
  tau: 1.0
