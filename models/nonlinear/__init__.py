"""Problems that are not linear: known models, black boxes, and finite or stochastic ones."""
