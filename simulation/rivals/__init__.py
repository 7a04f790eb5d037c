"""What a campaign compares the autopilot with."""
