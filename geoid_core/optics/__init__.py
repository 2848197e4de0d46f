"""How surfaces reflect, and how lights shine."""
