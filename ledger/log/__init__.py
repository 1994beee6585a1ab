"""The store, its Merkle tree, its checkpoints and their verification."""
