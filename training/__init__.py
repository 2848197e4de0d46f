"""The recipe of the lite weights and of the bundled scene."""
