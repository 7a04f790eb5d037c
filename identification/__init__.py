"""The extended Kalman filter, and flight logs."""
