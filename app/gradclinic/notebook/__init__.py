"""`%gradclinic`: the magic for IPython and Jupyter."""
