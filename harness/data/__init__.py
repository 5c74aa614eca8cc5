"""Read, clean, split, tokenise and shard a table, and plan its batches."""
