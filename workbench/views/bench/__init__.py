"""The workbench: settings as traits, controls for them, and panes that follow."""
