"""The onboard filter, with its alarms and its screening of the sensors."""
