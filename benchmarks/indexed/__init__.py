"""The operands and the peers of the ops in examples/indexed/ops.yaml."""
