"""Turn other libraries' fitted models into programs."""
