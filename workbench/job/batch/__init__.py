"""Read anyone's batch, and anyone's loader, into the structures that the checks and views share."""
