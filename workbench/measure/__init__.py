"""What a loader costs: its time, and the accuracy that its fanouts give up."""
