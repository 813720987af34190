"""PyG's loaders on the workbench's engine. Importing a module here imports PyG."""
