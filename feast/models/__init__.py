"""Networks and the blocks that they share."""
