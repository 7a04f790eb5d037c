"""The onboard runtime: selector, integrity monitor and autopilot step."""
