"""The commands, and the glue to Nerfstudio."""
