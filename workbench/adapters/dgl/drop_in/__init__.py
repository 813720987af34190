"""DGL's sampler on the workbench's engine. Importing a module here imports DGL."""
