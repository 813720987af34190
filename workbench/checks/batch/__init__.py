"""Check a sampled batch against its graph. Every check reads the one translated structure."""
