"""`gradsmith verify`: checks a generated package against finite differences."""
