"""From encoded arrays and a design to weights: the step, the loop, calibration, retraining and updating."""
