"""Read anyone's batch into the structures that the checks and views share."""
