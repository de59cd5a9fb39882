"""From YAML files to checked, linked specs."""
