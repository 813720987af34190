"""A job as the workbench sees it: its loaders, its steps, and the run that holds them."""
