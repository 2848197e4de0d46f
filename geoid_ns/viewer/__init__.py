"""The Relight and Edit tabs of Nerfstudio's viewer."""
