"""OneFlow's data modules as torch modules."""
