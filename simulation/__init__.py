"""Plants, sensors, turbulence, the closed loop and campaigns."""
