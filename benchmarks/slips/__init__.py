"""Plants one slip in a correct script, and holds gradclinic's fix against the original."""
