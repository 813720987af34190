"""Count where torch has the host wait for the device."""

import warnings


def waits_by_step(batches, use=lambda batch: None):
    """Return the waits in making and in using each batch."""
    import torch

    counts = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            for batch in batches:
                use(batch)
                counts.append(sum("synchroniz" in str(one.message) for one in caught))
                caught.clear()
        finally:
            torch.cuda.set_sync_debug_mode("default")
    return counts
