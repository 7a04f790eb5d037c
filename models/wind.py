"""The scale of turbulence, which the certificates, the filter and the simulation agree on."""

GUST_LENGTH = 533.4  # 1,750 ft: the Dryden scale length of MIL-F-8785C above 2,000 ft.
